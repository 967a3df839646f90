"""What the user asks of `fix`."""

from collections.abc import Iterable, Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple

from tflite_partition.delegates.chain import Options
from tflite_partition.delegates.delegate import Delegate
from tflite_partition.errors import ConfigError, did_you_mean
from tflite_partition.transforms.fixes.rule import OPT_INS


class FixRequest(NamedTuple):
    delegates: Sequence[Delegate]
    allowed: frozenset[str] = frozenset()
    input_shapes: Mapping[tuple[int, int], tuple[int, ...]] = MappingProxyType({})  # by (subgraph, tensor)
    options: Options = Options()

    @property
    def targets(self) -> list[Delegate]:
        """The delegates that should take more."""
        return [delegate for delegate in self.delegates if not delegate.is_fallback]


def parse_opt_ins(typed: Iterable[str]) -> frozenset[str]:
    """Each item may list several, separated by commas."""
    names = frozenset(name.strip().lower() for item in typed for name in item.split(",")) - {""}
    for name in sorted(names - OPT_INS.keys()):
        raise ConfigError(
            f"--allow does not know {name!r}{did_you_mean(name, OPT_INS)}; choose from {', '.join(OPT_INS)}"
        )
    return names
