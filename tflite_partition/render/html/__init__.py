"""The report as one offline HTML file, for a model or a zoo."""

from tflite_partition.render.html.model import section
from tflite_partition.render.html.page import document

__all__ = ["document", "section"]
