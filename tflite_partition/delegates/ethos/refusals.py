"""Rules whose breach stops Vela altogether, whatever the node's types, and leaves no compiled model."""

from collections.abc import Iterator, Mapping, Sequence

from tflite_partition.delegates.ethos.tensors import (
    CONSTANT_PARAMETERS,
    EIGHT_BIT_INPUT,
    LSTM,
    OPERANDS,
    SIGNED_INPUT,
    scales,
    source,
)
from tflite_partition.delegates.evidence import Found
from tflite_partition.delegates.operands import result
from tflite_partition.delegates.rule import About, Rule, RuleBook
from tflite_partition.delegates.scope import Scope
from tflite_partition.graph.model import OPTIONAL, Model, Node, Subgraph
from tflite_partition.partitioner.subsets import ExecutionPlan

_LSTM_INPUTS, _LSTM_INTERMEDIATES = 24, 5


def _depth_multiplier(node: Node, scope: Scope) -> Found:
    before, after = source(node, scope).shape, result(node, scope).shape
    multiplier = node.options.get("depth_multiplier", 0)
    if not (before and after) or before[-1] * multiplier == after[-1]:
        return None
    return f"depth_multiplier is {multiplier}, for depths {before[-1]} and {after[-1]}"


def _rescales(node: Node, scope: Scope) -> Found:
    before, after = scales(source(node, scope)), scales(result(node, scope))
    return (
        f"scales are {before[0]:.9g} and {after[0]:.9g}"
        if before and after and before[0] != after[0]
        else None
    )


def _lstm_form(node: Node, scope: Scope) -> Found:
    counts = len(node.inputs), len(node.intermediates)
    fits = counts == (_LSTM_INPUTS, _LSTM_INTERMEDIATES)
    return None if fits else f"it has {counts[0]} inputs and {counts[1]} intermediates"


_DEPTH_MULTIPLIER = Rule(
    "depth-multiplier", "The output's depth is the input's times depth_multiplier.", _depth_multiplier
)
_SAME_SCALE = Rule("same-scale", "Input and output have the same scale.", _rescales, About.OTHER_TYPE)
_LSTM_FORM = Rule(
    "lstm-form",
    f"There are {_LSTM_INPUTS} inputs and {_LSTM_INTERMEDIATES} intermediate tensors.",
    _lstm_form,
)
_READ_AXES = ("MEAN", "REDUCE_ALL", "REDUCE_ANY", "REDUCE_MAX", "REDUCE_MIN", "SPLIT", "SUM")

FATAL: Mapping[str, Sequence[Rule]] = {
    **dict.fromkeys(_READ_AXES, (CONSTANT_PARAMETERS,)),
    **dict.fromkeys(("EXPAND_DIMS", "RESHAPE", "SQUEEZE"), (_SAME_SCALE,)),
    "ARG_MAX": (EIGHT_BIT_INPUT, CONSTANT_PARAMETERS),
    "DEPTHWISE_CONV_2D": (_DEPTH_MULTIPLIER,),
    "HARD_SWISH": (EIGHT_BIT_INPUT,),
    LSTM: (SIGNED_INPUT, _LSTM_FORM),
}
_FATAL_BOOK = RuleBook({op: (OPERANDS, *rules) for op, rules in FATAL.items()})


def first_refusal(model: Model) -> str | None:
    """A sentence on the first thing that keeps Vela from compiling the model."""
    cause = _empty_constant(model.subgraphs[0]) or next(_breaches(model), None)
    return cause and f"Vela cannot compile this model as it is: {cause}. Nodes are placed as if it could."


def _empty_constant(main: Subgraph) -> str | None:
    written = {OPTIONAL, *main.inputs, *(index for node in main.nodes for index in node.outputs)}
    for node in main.nodes:
        for tensor in (main.tensors[index] for index in node.inputs if index not in written):
            if tensor.buffer and not (tensor.stored_bytes or tensor.is_variable):
                return (
                    f"{node.name} at node {node.index} reads tensor {tensor.index}, a constant without data"
                )
    return None


def _breaches(model: Model) -> Iterator[str]:
    for subgraph in model.subgraphs:
        scope = Scope(model, ExecutionPlan(subgraph, False), subgraph.tensors)
        for node in subgraph.nodes:
            if node.op in FATAL and (reason := _FATAL_BOOK.judge(node, scope)):
                place = f"node {node.index} of subgraph {subgraph.index}"
                yield f"{node.op} at {place} breaks the rule {reason.rule}, as {reason.found}"
