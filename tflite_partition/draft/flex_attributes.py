"""The attributes of a Flex node, as its rewrite reads them."""

from typing import Any

from tflite_partition.draft.graph import DraftNode
from tflite_partition.draft.new_nodes import CannotBuild
from tflite_partition.errors import ModelError
from tflite_partition.graph.node_def import exact_attributes


class FlexAttributes:
    """A Flex node's attributes. One that is missing, or of another kind than its name implies, raises."""

    _LISTS = "boundaries dilations explicit_paddings fused_ops ksize ksizes rates shape squeeze_dims strides"
    _TEXTS = "bad_indices_policy data_format element_dtype equation method mode padding"
    _REALS = """alpha beta bias epsilon exponential_avg_factor extrapolation_value iou_threshold
        leakyrelu_alpha lower_frequency_limit max min tolerance upper_frequency_limit"""

    def __init__(self, node: DraftNode) -> None:
        try:
            self._values = exact_attributes(node.custom_options or b"")
        except ModelError as error:
            raise CannotBuild("its attributes are damaged") from error

    def __getitem__(self, name: str) -> Any:
        if name not in self._values:
            raise CannotBuild(f"it lacks the attribute {name}")
        if not self._is_right_kind(name, value := self._values[name]):
            raise CannotBuild(f"its attribute {name} is not of the kind that the op takes")
        return value

    def get(self, name: str, default: Any = None) -> Any:
        """A file may leave out those that have their default."""
        return self[name] if name in self._values else default

    def choice(self, name: str, known: str) -> str:
        """One of the words in `known`. The first is the default."""
        value: str = self.get(name, known.split()[0])
        if value not in known.split():
            raise CannotBuild(f"its {name} is {value!r}, for which no rewrite is known")
        return value

    def _is_right_kind(self, name: str, value: object) -> bool:
        if name in self._LISTS.split():
            item = {"fused_ops": str, "boundaries": float}.get(name, int)
            is_list = isinstance(value, list | tuple) and all(isinstance(each, item) for each in value)
            return is_list or (name == "shape" and value is None)
        return isinstance(
            value, str if name in self._TEXTS.split() else int | float if name in self._REALS.split() else int
        )
