"""The page around the models: its head, the zoo's table, and the script."""

from base64 import b64encode
from collections.abc import Iterable, Iterator
from hashlib import sha256
from importlib.resources import files

from tflite_partition.format.load.sources import Failure
from tflite_partition.render import overview
from tflite_partition.render.escape import xml
from tflite_partition.render.formats import View
from tflite_partition.render.html.model import HtmlSection
from tflite_partition.render.html.zoo import zoo


def document(sections: Iterable[HtmlSection | Failure], view: View) -> Iterator[str]:
    found = list(sections)
    rows = [each.row if isinstance(each, HtmlSection) else each for each in found]
    is_zoo = len(found) != 1 or isinstance(found[0], Failure)
    style, script = (
        files(__package__).joinpath(name).read_text("utf-8") for name in ("report.css", "report.js")
    )
    # Nothing but our own style and script may run or load, whatever a name holds.
    policy = f"default-src 'none'; style-src {_hash(style)}; script-src {_hash(script)}"
    yield (
        '<!DOCTYPE html>\n<html lang="en"><head><meta charset="utf-8">\n'
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f"<title>{xml(overview.summary(rows) if is_zoo else rows[0].path)} - tflite-partition</title>\n"
        f"<style>{style}</style></head><body>\n"
    )
    if is_zoo:
        yield zoo(found)
    back = '<a class="back" href="#models">&larr; All models</a>' if is_zoo else ""
    hidden = " hidden" if is_zoo else ""
    for place, each in enumerate(found):
        if isinstance(each, HtmlSection):
            yield f'<main id="model-{place}"{hidden}>{back}{each.body}</main>\n'
    yield f"<script>{script}</script></body></html>\n"


def _hash(source: str) -> str:
    return f"'sha256-{b64encode(sha256(source.encode()).digest()).decode()}'"
