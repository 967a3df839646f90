"""The command line. The only package that imports click, prints or exits."""

import gc

__all__ = ["main"]


def main(arguments: list[str] | None = None) -> None:
    """Always exits."""
    gc.set_threshold(1_000_000, 10, 100)  # a graph is millions of small objects without cycles
    from tflite_partition.cli import group

    group.main(arguments)
