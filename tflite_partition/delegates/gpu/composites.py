"""The composites that LiteRT's accelerator has kernels for: normalizations and parts of language models."""

from tflite_partition.delegates import checks
from tflite_partition.delegates.checks import EVERY_INPUT, EVERY_OUTPUT
from tflite_partition.delegates.evidence import Found, wrong_shape
from tflite_partition.delegates.gpu.common import (
    attributes,
    computed_count,
    dense,
    float_constants,
    four_axes,
    is_row,
    known_parameters,
    needs,
    operand_counts,
    output_count,
)
from tflite_partition.delegates.gpu.tensor_types import NARROW, narrow, type_rule
from tflite_partition.delegates.operands import pair, shapes_of
from tflite_partition.delegates.rule import About, Rule, RuleTable, for_ops, only_if
from tflite_partition.delegates.scope import Scope
from tflite_partition.graph.model import Model, Node, Tensor

OP = "STABLEHLO_COMPOSITE"
_REDUCTION_AXES = "_TENSOR_V1_reduction_axes"
_NORM_WEIGHTS = ("norm-weights-shape", "A normalization's scale and bias have one value for each channel.")


def _name(node: Node) -> str:
    return node.options.get("name") or ""


def _not_channel_row(data: Tensor, weights: Tensor) -> Found:
    return None if is_row(weights) and weights.shape[-1] == four_axes(data)[3] else shapes_of(data, weights)


def _not_channel_vector(data: Tensor, weights: Tensor) -> Found:
    return None if weights.rank == 1 and weights.shape == data.shape[-1:] else shapes_of(data, weights)


def norm_weights(*positions: int) -> list[Rule]:
    shapes = checks.first_of(*(pair(_not_channel_row, 0, position) for position in positions))
    return [
        known_parameters(*positions),
        float_constants(*positions),
        dense(*positions),
        Rule(*_NORM_WEIGHTS, shapes),
    ]


def _is_grouped(node: Node, _: Scope) -> bool:
    """odml.group_norm also stands for a layer normalization."""
    found = attributes(node)
    return found["sub_type"] == 0 if "sub_type" in found else _REDUCTION_AXES in found


def _norm_axes(node: Node, scope: Scope) -> Found:
    found, data, grouped = attributes(node), scope.input(node, 0), _is_grouped(node, scope)
    last = data.rank - 1 if data else 0
    if grouped and found.get("channel_axis", last) != last:
        return f"channel_axis is {found['channel_axis']}"
    if _REDUCTION_AXES not in found:
        return None
    axes = found[_REDUCTION_AXES].get("TENSOR_DATA") if isinstance(found[_REDUCTION_AXES], dict) else None
    fits_groups = grouped and axes == list(range(1, last + 1))
    fits_layer = axes == [last] and not (grouped and "sub_type" in found)
    return None if fits_groups or fits_layer else f"reduction axes are {axes}"


def _other_channels(first: Tensor, second: Tensor) -> Found:
    return None if four_axes(first)[3] == four_axes(second)[3] else shapes_of(first, second)


def _other_shape(first: Tensor, second: Tensor) -> Found:
    return None if four_axes(first) == four_axes(second) else shapes_of(first, second)


def _other_mask_length(keys: Tensor, mask: Tensor) -> Found:
    return None if four_axes(keys)[1] == four_axes(mask)[3] else shapes_of(keys, mask)


def _other_width(data: Tensor, positions: Tensor) -> Found:
    return None if four_axes(data)[2] == four_axes(positions)[2] else shapes_of(data, positions)


def _rotary_positions(node: Node, scope: Scope) -> Found:
    data, positions = scope.input(node, 0), scope.input(node, max(len(node.inputs) - 1, 0))
    if data is None or positions is None:
        return None
    batch, _, width, channels = four_axes(positions)
    length = channels if positions.rank == 2 else width
    fits = positions.rank >= 2 and batch in (1, four_axes(data)[0]) and length == four_axes(data)[2]
    return None if fits else shapes_of(data, positions)


def _not_seven(parameters: Tensor) -> Found:
    return None if four_axes(parameters) == (1, 1, 1, 7) else wrong_shape(parameters)


def _odd_blocks(node: Node, _: Scope) -> Found:
    count = len(node.inputs)
    return None if count > 3 and count % 2 else f"input count is {count}"


_POSITIONS = ("positions-shape", "There is one position for each step of the sequence.")
ABSOLUTE_POSITIONS = (operand_counts((2, 1)), Rule(*_POSITIONS, pair(_other_width)))
ROTARY_POSITIONS = (operand_counts((2, 1), (3, 2)), Rule(*_POSITIONS, _rotary_positions))
_WITH_INDICES = type_rule("type-float-or-indices", (*NARROW, "INT32", "BOOL"))
_FLOAT_DATA = (type_rule("type-float-or-mask", (*NARROW, "BOOL"), EVERY_INPUT), narrow(EVERY_OUTPUT))

_BLOCKS = Rule(
    "block-input-count", "A blocked feed-forward layer has 3 inputs, and 2 more for each block.", _odd_blocks
)

_CHECKED: RuleTable = {
    "custom_call.rotary_positional_embedding": [*_FLOAT_DATA, *ROTARY_POSITIONS],
    "odml.group_norm": [
        *_FLOAT_DATA,
        Rule(*_NORM_WEIGHTS, checks.first_of(*(pair(_not_channel_vector, 0, at) for at in (1, 2)))),
        Rule("norm-axes", "Channels are the last axis, and the usual axes are reduced.", _norm_axes),
        needs("epsilon"),
        only_if(_is_grouped, needs("num_groups")),
    ],
    "odml.rms_norm": [*_FLOAT_DATA, *norm_weights(1)],
    "odml.rope": [_WITH_INDICES, *ROTARY_POSITIONS],
    "odml.runtime_bmm": [
        _WITH_INDICES,
        computed_count(3),
        Rule(
            "runtime-bmm-shapes",
            "The two matrices have the same last dimension, and the parameters are [1, 1, 1, 7].",
            checks.first_of(pair(_other_channels), checks.each(checks.inputs(2), _not_seven)),
            About.SHAPE,
        ),
        needs("is_global", "is_src"),
    ],
    "odml.scaled_dot_product_attention": [
        *_FLOAT_DATA,
        operand_counts((3, 1), (4, 1)),
        Rule(
            "attention-shapes",
            "Keys and values have one shape, with the queries' last dimension; the mask has one value a key.",
            checks.first_of(pair(_other_channels), pair(_other_shape, 1, 2), pair(_other_mask_length, 1, 3)),
            About.SHAPE,
        ),
    ],
}

# The runtime demands more of these than its published source shows; `assumptions` says so.
_PARTLY_CHECKED: RuleTable = {
    "odml.cache_update": [
        _WITH_INDICES,
        computed_count(3, 7),
        output_count(2),
        needs("kv_cache_batch_size", "cache_size", "head_size"),
    ],
    "odml.sdpa_transposed": [_WITH_INDICES, computed_count(3, 4, 5), output_count(1)],
    "odml.swiglu": [_WITH_INDICES, operand_counts((1, 1), (2, 1))],
    **for_ops("odml.block_ffw odml.blocked_ffw", _WITH_INDICES, _BLOCKS, output_count(1)),
    **for_ops("gated_delta_update odml.gated_delta_block", _WITH_INDICES, operand_counts((6, 2), (7, 2))),
    "odml.fused_sdpa_cache_update": [_WITH_INDICES, operand_counts((7, 1), (7, 3))],
    "odml.qkv_norm_rope": [_WITH_INDICES, operand_counts((3, 1), (4, 3))],
    "odml.qsa_indexer_update": [_WITH_INDICES, operand_counts((9, 3))],
    "odml.short_conv_step": [_WITH_INDICES, operand_counts((3, 2), (4, 2), (5, 2))],
    "odml.sparse_sdpa_transposed": [_WITH_INDICES, operand_counts((5, 1))],
}
_KNOWN = {**_CHECKED, **_PARTLY_CHECKED}


def _by_name(rule_id: str) -> Rule:
    """One rule for the op, which runs the checks of that id that the node's own composite has."""
    own = {name: [rule for rule in rules if rule.id == rule_id] for name, rules in _KNOWN.items()}
    check = {name: checks.first_of(*(rule.check for rule in rules)) for name, rules in own.items()}
    first = next(rule for rules in own.values() for rule in rules)
    return first._replace(check=lambda node, scope: check.get(_name(node), checks.first_of())(node, scope))


_RULE_IDS = dict.fromkeys(rule.id for rules in _KNOWN.values() for rule in rules)
LITERT: RuleTable = {
    OP: [
        Rule(
            "unknown-composite",
            f"The composite is {checks.either(sorted(_KNOWN))}.",
            lambda node, _: None if _name(node) in _KNOWN else f"name is {_name(node)}",
        ),
        *map(_by_name, _RULE_IDS),
    ]
}


def assumptions(model: Model) -> list[str]:
    names = {_name(node) for subgraph in model.subgraphs for node in subgraph.nodes if node.op == OP}
    return [
        f"The shapes, types and attributes of {name} are ones that its GPU kernel takes."
        for name in sorted(names & _PARTLY_CHECKED.keys())
    ]
