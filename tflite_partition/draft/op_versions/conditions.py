"""What a version can depend on. A condition is false for a node that lacks the operand it asks about."""

from collections.abc import Callable, Sequence

from tflite_partition.draft.graph import DraftNode, Value

Condition = Callable[[DraftNode], bool]

_ABSENT = Value("", (), ())


def _at(values: Sequence[Value | None], index: int) -> Value:
    return (values[index] if index < len(values) else None) or _ABSENT


def _scales(value: Value) -> tuple[float, ...]:
    return value.quantization.scales if value.quantization else ()


def takes(types: str, index: int = 0) -> Condition:
    names = frozenset(types.split())
    return lambda node: _at(node.inputs, index).type in names


def gives(types: str, index: int = 0) -> Condition:
    names = frozenset(types.split())
    return lambda node: _at(node.outputs, index).type in names


def every(*conditions: Condition) -> Condition:
    return lambda node: all(condition(node) for condition in conditions)


def either(*conditions: Condition) -> Condition:
    return lambda node: any(condition(node) for condition in conditions)


def touches(types: str) -> Condition:
    return either(takes(types), gives(types))


def layer(activations: str, weights: str, index: int = 1) -> Condition:
    """Its input and output have one type, and its weights, which are input `index`, another."""
    return lambda node: (
        _at(node.inputs, index).type == weights
        and _at(node.inputs, 0).type == activations == _at(node.outputs, 0).type
    )


def option(name: str, default: object = False) -> Condition:
    """The option is not at its default."""
    return lambda node: node.options.get(name, default) != default


def rank_over(rank: int) -> Condition:
    return lambda node: _at(node.inputs, 0).rank > rank


def rank_is_not(rank: int) -> Condition:
    return lambda node: _at(node.inputs, 0).rank != rank


def has_input(index: int) -> Condition:
    return lambda node: _at(node.inputs, index) is not _ABSENT


def scale_per_filter(axis: int = 0, at_least: int = 1) -> Condition:
    def applies(node: DraftNode) -> bool:
        weights = _at(node.inputs, 1)
        count = len(_scales(weights))
        return count >= at_least and weights.shape[axis : axis + 1] == (count,)

    return applies


def _is_per_channel(value: Value) -> bool:
    count, axis = len(_scales(value)), value.quantization.dimension if value.quantization else 0
    return count > 1 and value.shape[axis : axis + 1] == (count,)


def per_channel_input(node: DraftNode) -> bool:
    return _is_per_channel(_at(node.inputs, 0))


def per_channel_output(node: DraftNode) -> bool:
    return _is_per_channel(_at(node.outputs, 0))


def always(node: DraftNode) -> bool:
    return True


def plain_int16(node: DraftNode) -> bool:
    first = _at(node.inputs, 0)
    return first.type == "INT16" and first.quantization is None


def any_int16_scale(node: DraftNode) -> bool:
    """Without options the runtime takes `pot_scale_int16` as false; within them it defaults to true."""
    has_options = bool(node.options_type or node.options)
    is_int16 = _at(node.inputs, 0).type == "INT16" == _at(node.outputs, 0).type
    return is_int16 and not node.options.get("pot_scale_int16", has_options)


def scales_up(node: DraftNode) -> bool:
    left, right, result = map(_scales, (_at(node.inputs, 0), _at(node.inputs, 1), _at(node.outputs, 0)))
    return bool(left and right and result and result[0]) and left[0] * right[0] / result[0] >= 1


def broadcasts_over_rank_4(node: DraftNode) -> bool:
    left, right = _at(node.inputs, 0), _at(node.inputs, 1)
    return max(left.rank, right.rank) > 4 and left.shape != right.shape


def any_of_rank_5(node: DraftNode) -> bool:
    return any(value.rank == 5 for value in node.operands)


def is_grouped(node: DraftNode) -> bool:
    image, weights = _at(node.inputs, 0), _at(node.inputs, 1)
    return image.rank == weights.rank == 4 and image.shape[3] != weights.shape[3]


def sparse_weights(node: DraftNode) -> bool:
    return _at(node.inputs, 1).sparsity is not None


def no_place_for_bias(node: DraftNode) -> bool:
    """A bias that is listed but left out needs no newer version."""
    return len(node.inputs) == 2
