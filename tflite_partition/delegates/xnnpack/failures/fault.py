"""One way in which XNNPACK fails to build a node."""

from collections.abc import Callable
from typing import Literal

from tflite_partition.delegates.checks import Check
from tflite_partition.delegates.evidence import Found
from tflite_partition.delegates.findings import NodeFailure
from tflite_partition.delegates.rule import Effect, Rule, RuleTable, for_ops
from tflite_partition.delegates.scope import Scope
from tflite_partition.graph.model import Node, Tensor
from tflite_partition.graph.schema import Op

# What the delegate logs, by the step that fails. XNNPACK's own messages are not in release builds.
IN_DATATYPE = "unsupported datatype ({type}) of tensor {tensor} in XNNPACK delegate"
IN_DEFINE = "failed to delegate {op} node #{node}"
IN_CREATE = "failed to create XNNPACK runtime"
IN_RESHAPE = "XNNPack delegate failed to reshape runtime"

CONVERT_AGAIN = "Convert the model again with a current converter"
QUANTIZE_AGAIN = "Quantize again with representative data on which this layer's values vary"

_LOGGED_AS = {"REDUCE_MAX": "STABLEHLO_CASE", "REDUCE_MIN": "ADD"}  # the delegate mixes up two enums


def fault(
    id: str, need: str, log: str, remedy: str, only_if: Literal["quantized", "empty"] | None = None
) -> Rule:
    """`faults_for` gives it a check for each op.

    `need` completes "XNNPACK cannot build this op, since it needs ...", and `remedy` has no full stop.
    """
    return Rule(
        id, need, lambda node, scope: None, effect=Effect.FAILS, log=log, remedy=remedy, only_if=only_if
    )


def failure_of(
    rule: Rule, subgraph: int, node: Node, found: Found, tensor: Tensor | None = None
) -> NodeFailure:
    op = f"CUSTOM({node.name})" if node.op == Op.CUSTOM else _LOGGED_AS.get(node.op, node.op)
    about = {"tensor": tensor.index, "type": tensor.type} if tensor else {}
    log = rule.log and rule.log.format(op=op, node=node.index, **about)
    verb = "crashes on" if rule.crashes else "cannot build"
    message = f"XNNPACK {verb} this {node.name}, since it needs {rule.sentence}: {found}."
    return NodeFailure(
        rule.id, "xnnpack", subgraph, node.index, message, log, f"{rule.remedy}, or run without XNNPACK."
    )


class FaultBook:
    """The faults of one version of XNNPACK, in the order in which it meets them."""

    def __init__(
        self,
        unclaimed: RuleTable,  # met while the delegate judges a node, which it then would have left
        of_tensor: Callable[[Tensor, Scope], tuple[Rule, str] | None],
        of_node: RuleTable,
        of_input: Rule | None,  # for an input of a partition whose rank grows past the file's, and the limit
        of_shapes: RuleTable,  # checked with the shapes that the kernels work out
    ) -> None:
        self.unclaimed, self.of_tensor, self.of_node = unclaimed, of_tensor, of_node
        self.of_input, self.of_shapes = of_input, of_shapes


def faults_for(ops: str, *faults: tuple[Rule, Check]) -> RuleTable:
    """The same faults for each of the ops, which are separated by spaces."""
    return for_ops(ops, *(rule._replace(check=check) for rule, check in faults))
