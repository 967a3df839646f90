"""Writing a draft as a .tflite file."""

from tflite_partition.format.save.model import Saved, Way, save, save_unchanged

__all__ = ["Saved", "Way", "save", "save_unchanged"]
