"""A kernel's demand on its node: a rule, and what the runtime does when it is broken."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, NamedTuple

from tflite_partition.delegates.rule import Rule
from tflite_partition.delegates.scope import Scope
from tflite_partition.graph.model import OPTIONAL, Node, Tensor

Stage = Literal["load", "prepare", "invoke"]


class KernelCall:
    """A node with its tensors. Reading an operand that it lacks raises LookupError."""

    def __init__(self, node: Node, scope: Scope) -> None:
        self.node, self.scope, tensors = node, scope, scope.tensors
        self.inputs = {at: tensors[index] for at, index in enumerate(node.inputs) if index != OPTIONAL}
        self.outputs = {at: tensors[index] for at, index in enumerate(node.outputs) if index != OPTIONAL}

    @property
    def input(self) -> Tensor:
        return self.inputs[0]

    @property
    def output(self) -> Tensor:
        return self.outputs[0]

    def option(self, name: str, absent: Any = 0) -> Any:
        return self.node.options.get(name, absent)

    def integers(self, position: int) -> tuple[int, ...] | None:
        """A constant parameter's values; None where only Invoke knows them."""
        tensor = self.inputs[position]
        return tensor.values if tensor.is_embedded and "INT" in tensor.type else None


Demand = Callable[[KernelCall], str | None]  # says what it found, if the kernel refuses the node


class Requirement(NamedTuple):
    stage: Stage
    id: str
    sentence: str
    demand: Demand
    workaround: str | None = None
    log: str | None = None  # the kernel's own line; `{0}` is the type of input 0
    aborts: bool = False  # the program stops without a word
    hazard: str | None = None  # its id, where a release build goes on regardless

    def breach(self, call: KernelCall) -> str | None:
        try:
            return self.demand(call)
        except (
            LookupError,
            ValueError,
            ArithmeticError,
        ):  # the kernel would read out of bounds, or divide by zero
            return "an operand or an option is missing or malformed"

    @property
    def rule(self) -> Rule:
        return Rule(self.id, self.sentence, lambda node, scope: self.breach(KernelCall(node, scope)))

    def logging(self, line: str) -> "Requirement":
        return self._replace(log=line)

    def aborting(self) -> "Requirement":
        """A TFLITE_CHECK, which every build has."""
        return self._replace(aborts=True, hazard=None)

    def asserted(self) -> "Requirement":
        """At most a debug build checks it. Any other reads or writes the wrong elements."""
        return self._replace(hazard=f"wrong-{self.id}")

    def only_for(self, *types: str, at: int | None = 0) -> "Requirement":
        """The kernel demands it only where input `at`, or else the output, has one of these types."""

        def demand(call: KernelCall) -> str | None:
            decisive = call.output if at is None else call.inputs[at]
            return self.demand(call) if decisive.type in types else None

        return self._replace(demand=demand)


Kernels = Mapping[str, Sequence[Requirement]]  # by `op_key`


def kernel(ops: str, *requirements: Requirement) -> dict[str, Sequence[Requirement]]:
    """The same requirements for each of the ops, which are separated by spaces."""
    return dict.fromkeys(ops.split(), requirements)
