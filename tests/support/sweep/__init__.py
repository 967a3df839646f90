"""Small seeded models, each compared with what the real delegate does. See `python -m scripts.sweep -h`."""

from tests.support.sweep.case import Case

__all__ = ["Case"]
