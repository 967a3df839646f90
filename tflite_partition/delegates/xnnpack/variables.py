"""Resource variables, whose nodes XNNPACK takes or leaves depending on each other."""

from collections.abc import Container

from tflite_partition.delegates import checks
from tflite_partition.delegates.checks import OUTPUT, inputs
from tflite_partition.delegates.evidence import wrong_rank
from tflite_partition.delegates.operands import at_least
from tflite_partition.delegates.rule import About, Finding, Rule, RuleTable, finding
from tflite_partition.delegates.scope import Scope
from tflite_partition.delegates.xnnpack.common import arity, data_types
from tflite_partition.graph.model import OPTIONAL, Node, Tensor
from tflite_partition.graph.schema import Op

NO_HANDLE = (
    "variable-handle",
    "The variable comes from a VAR_HANDLE that XNNPACK can take in this subgraph.",
)
CHANGED_VALUE = ("variable-value", "The value has the type and shape of the variable's first read or write.")
UNUSED_HANDLE = ("variable-unused", "XNNPACK takes a read or a write of the variable.")

RULES: RuleTable = {
    "VAR_HANDLE": (arity(at_least(0), at_least(1)),),
    "READ_VARIABLE": (
        arity(at_least(1), at_least(1)),
        *data_types(OUTPUT),
        Rule(
            "variable-rank",
            "The value that is read is neither a scalar nor of unknown rank.",
            checks.each(OUTPUT, lambda value: None if value.shape else wrong_rank(0)),
            About.SHAPE,
        ),
    ),
    "ASSIGN_VARIABLE": (arity(at_least(2), at_least(0)), *data_types(inputs(1))),
}


def _variable_nodes(scope: Scope) -> list[Node]:
    return [node for node in scope.nodes if node.op in RULES]


def inconsistent_variables(scope: Scope, rejected: Container[int]) -> dict[int, Finding]:
    """The nodes on variables that stay on the CPU though they pass their own rules."""
    if not (nodes := scope.cached(_variable_nodes)):
        return {}
    handles: dict[int, Node] = {}
    firsts: dict[int, Tensor] = {}
    reasons: dict[int, Finding] = {}
    for node in [node for node in nodes if node.index not in rejected]:
        if node.op == Op.VAR_HANDLE:
            handles[node.outputs[0] if node.outputs else OPTIONAL] = node
            continue
        resource = node.inputs[0] if node.inputs else OPTIONAL
        value = value_of(node, scope)
        if resource not in handles or value is None:
            reasons[node.index] = finding(*NO_HANDLE, "its handle comes from elsewhere")
            continue
        first = firsts.setdefault(resource, value)
        if (value.type, value.shape) != (first.type, first.shape):
            found = f"it is {value.type} {list(value.shape)} after {first.type} {list(first.shape)}"
            reasons[node.index] = finding(*CHANGED_VALUE, found)
    unused = finding(*UNUSED_HANDLE, "it takes none")
    return reasons | {node.index: unused for resource, node in handles.items() if resource not in firsts}


def value_of(node: Node, scope: Scope) -> Tensor | None:
    return scope.output(node) if node.op == Op.READ_VARIABLE else scope.input(node, 1)


def first_values(scope: Scope) -> dict[int, Tensor]:
    """By handle, the first value that is read or written by a node that passes its rules."""
    found: dict[int, Tensor] = {}
    for node in scope.cached(_variable_nodes):
        passes = node.op != Op.VAR_HANDLE and all(rule.check(node, scope) is None for rule in RULES[node.op])
        if passes and (value := value_of(node, scope)):
            found.setdefault(node.inputs[0], value)
    return found
