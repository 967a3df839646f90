"""The NNAPI delegate, from tflite/delegates/nnapi: rule tables by op family, and its selection."""

from tflite_partition.delegates.nnapi.delegate import Nnapi

__all__ = ["Nnapi"]
