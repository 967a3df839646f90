"""Arm's Ethos-U NPUs, with nodes placed as the Vela compiler places them."""

from tflite_partition.delegates.ethos.npu import EthosU55, EthosU65, EthosU85

__all__ = ["EthosU55", "EthosU65", "EthosU85"]
