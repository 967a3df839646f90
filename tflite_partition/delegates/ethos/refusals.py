"""Rules whose breach stops Vela altogether, whatever the node's types, and leaves no compiled model."""

from collections.abc import Mapping, Sequence

from tflite_partition.delegates.ethos.activations import EIGHT_BIT_INPUT, SIGNED_INPUT
from tflite_partition.delegates.ethos.operands import LSTM, result, scales, source
from tflite_partition.delegates.ethos.tensors import CONSTANT_PARAMETERS, OPERANDS
from tflite_partition.delegates.rule import Rule
from tflite_partition.delegates.scope import Scope
from tflite_partition.graph.model import Model, Node
from tflite_partition.partitioner.subsets import ExecutionPlan

_LSTM_INPUTS, _LSTM_INTERMEDIATES = 24, 5


def _depth_multiplier(node: Node, scope: Scope) -> str | None:
    before, after = source(node, scope).shape, result(node, scope).shape
    multiplier = node.options.get("depth_multiplier", 0)
    if not (before and after) or before[-1] * multiplier == after[-1]:
        return None
    return f"depth_multiplier is {multiplier}, for depths {before[-1]} and {after[-1]}"


def _rescales(node: Node, scope: Scope) -> str | None:
    before, after = scales(source(node, scope)), scales(result(node, scope))
    return (
        f"scales are {before[0]:.9g} and {after[0]:.9g}"
        if before and after and before[0] != after[0]
        else None
    )


def _lstm_form(node: Node, scope: Scope) -> str | None:
    counts = len(node.inputs), len(node.intermediates)
    fits = counts == (_LSTM_INPUTS, _LSTM_INTERMEDIATES)
    return None if fits else f"it has {counts[0]} inputs and {counts[1]} intermediates"


_DEPTH_MULTIPLIER = Rule(
    "depth-multiplier", "The output's depth is the input's times depth_multiplier.", _depth_multiplier
)
_SAME_SCALE = Rule("same-scale", "Input and output have the same scale.", _rescales)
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


def first_refusal(model: Model) -> str | None:
    """A sentence on the first node that keeps Vela from compiling the model."""
    for subgraph in model.subgraphs:
        suspects = [node for node in subgraph.nodes if node.op in FATAL]
        if not suspects:
            continue
        scope = Scope(model, ExecutionPlan(subgraph, False), subgraph.tensors)
        for node in suspects:
            for rule in (OPERANDS, *FATAL[node.op]):
                if found := rule.check(node, scope):
                    return (
                        f"Vela cannot compile this model as it is: {node.op} at node {node.index} "
                        f"of subgraph {subgraph.index} breaks the rule {rule.id}, as {found}. "
                        "The other nodes are placed as if it could."
                    )
    return None
