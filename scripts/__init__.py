"""Development tools. Run each from the repository's root: `python -m scripts.NAME`."""
