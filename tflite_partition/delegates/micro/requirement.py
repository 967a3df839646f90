"""A Micro kernel's demands on its node, as rules."""

from collections.abc import Callable

from tflite_partition.delegates.checks import Check
from tflite_partition.delegates.evidence import Found
from tflite_partition.delegates.rule import About, Effect, Rule, Stage
from tflite_partition.delegates.scope import Scope
from tflite_partition.errors import Rejected
from tflite_partition.graph.model import Node
from tflite_partition.graph.types import INTEGER_TYPES
from tflite_partition.ops.view import FrozenView


class KernelCall(FrozenView):
    """A node with the tensors that Micro sees."""

    __slots__ = ("scope",)

    def __init__(self, node: Node, scope: Scope) -> None:
        self.node, self.tensors, self.scope = node, scope.tensors, scope

    def stored_integers(self, position: int) -> tuple[int, ...] | None:
        """A constant parameter's values; None where only Invoke knows them."""
        tensor = self.input(position)
        return tensor.values if tensor.is_embedded and tensor.type in INTEGER_TYPES else None


Demand = Callable[[KernelCall], Found]  # says what it found, if the kernel refuses the node


def as_check(demand: Demand) -> Check:
    def check(node: Node, scope: Scope) -> Found:
        try:
            return demand(KernelCall(node, scope))
        except Rejected:  # the kernel would read out of bounds, or divide by zero
            return "an operand or an option is missing or malformed"

    return check


def requirement(
    stage: Stage,
    id: str,
    sentence: str,
    demand: Demand,
    remedy: str | None = None,
    log: str | None = None,
    about: About | None = None,
) -> Rule:
    """In `log`, which is the kernel's own line, `{0}` is the type of input 0."""
    return Rule(id, sentence, as_check(demand), about, Effect.FAILS, stage, log, remedy)
