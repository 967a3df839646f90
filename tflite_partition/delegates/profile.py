"""What work costs on each kind of target. Every price is a time, in units of one MAC on XNNPACK.

The two CPU profiles are fitted to measured times (scripts/check_costs.py). The others are orders of
magnitude for a class of device, and were never measured: they rank plans, and predict no latency.
"""

from typing import NamedTuple


class Profile(NamedTuple):
    mac: float
    byte: float  # that a node reads or writes
    dispatch: float  # of one node
    hand_over: float = 0  # to start one partition, and wait for it
    handed_byte: float = 0  # that is copied into or out of a partition


XNNPACK = Profile(mac=1, byte=0.5, dispatch=1_800, hand_over=2_000)
BUILTIN_KERNELS = Profile(mac=3.5, byte=3, dispatch=4_500)
# Each op goes through TensorFlow's eager runtime, and its tensors are copied.
FLEX = BUILTIN_KERNELS._replace(dispatch=300_000, hand_over=300_000, handed_byte=2)
# On a phone, a MAC takes about 30 ps. That makes a dispatch 10 microseconds, and a hand-over 500.
GPU = Profile(mac=0.2, byte=0.5, dispatch=300_000, hand_over=15_000_000, handed_byte=15)
NPU = Profile(mac=0.05, byte=0.5, dispatch=30_000, hand_over=15_000_000, handed_byte=15)
# It shares its memory with a CPU that is a hundred times slower.
MICRO_NPU = Profile(mac=0.01, byte=0.05, dispatch=100, hand_over=2_000)
# Of a delegate that the user describes, we only assume that it is worth using.
UNKNOWN = Profile(mac=0.1, byte=0.1, dispatch=0, hand_over=500)
