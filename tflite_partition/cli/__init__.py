"""The command line. The only package that imports click, prints or exits."""

from tflite_partition.cli.group import main

__all__ = ["main"]
