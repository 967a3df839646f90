"""Cases aimed at one delegate's rules. A module that is named after a family of delegates has `texts()`."""

import re
from collections.abc import Iterator
from importlib import import_module
from importlib.util import find_spec

from tests.support.sweep.case import Case
from tests.support.sweep.notation import build


def edge_texts(delegate: str) -> list[str]:
    """`gpu-classic-xnnpack` has those of the modules gpu and xnnpack."""
    modules = (f"{__name__}.{word}" for word in re.findall(r"[a-z]+", delegate))
    return list(
        dict.fromkeys(text for name in filter(find_spec, modules) for text in import_module(name).texts())
    )


def edge_cases(delegate: str) -> Iterator[Case]:
    return (Case(text, build(text)) for text in edge_texts(delegate))
