"""Cases aimed at one delegate's rules. Each module that is named after a delegate has `cases()`."""

import pkgutil
from collections.abc import Iterator
from importlib import import_module

from tests.support.sweep.case import Case


def edge_cases(delegate: str) -> Iterator[Case]:
    """`gpu-classic-xnnpack` runs the modules gpu* and xnnpack*."""
    families = tuple(delegate.split("-"))
    for found in pkgutil.iter_modules(__path__):
        if found.name.startswith(families):
            module = import_module(f"{__name__}.{found.name}")
            if hasattr(module, "cases"):
                yield from module.cases()
