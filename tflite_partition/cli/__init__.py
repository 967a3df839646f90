"""The command line. The only package that imports click, prints or exits."""

import gc

__all__ = ["main"]


def main(arguments: list[str] | None = None) -> None:
    """Always exits."""
    gc.set_threshold(200_000, 50, 100)  # modules and graphs are many small objects that all stay alive
    from tflite_partition.cli import group

    group.main(arguments)
