"""Writing a draft as a .tflite file."""

from tflite_partition.format.save.model import Saved, Saver, Way, save, save_unchanged

__all__ = ["Saved", "Saver", "Way", "save", "save_unchanged"]
