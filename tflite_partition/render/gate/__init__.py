"""The gate's output formats. Each module's `render` turns the results into one document."""

FORMATS = ("text", "json", "junit", "markdown", "github")
SUFFIXES = {
    "": "text", ".txt": "text", ".log": "text", ".json": "json", ".xml": "junit",
    ".md": "markdown", ".markdown": "markdown",
}  # fmt: skip
