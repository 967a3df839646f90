"""The kinds of Flex rewrite, and how a function of a TensorFlow op's operands becomes a fix."""

from collections.abc import Callable
from typing import Any, TypeVar

from tflite_partition.draft.builder import Builder
from tflite_partition.draft.emitter import CannotBuild
from tflite_partition.draft.graph import DraftNode, Value
from tflite_partition.errors import ModelError
from tflite_partition.graph.node_def import exact_attributes
from tflite_partition.lazy import cached_property
from tflite_partition.transforms.fixes.flex.sizes import NeedsFixedShape, SizeBuilder
from tflite_partition.transforms.fixes.rule import EXACT, PIN_FLAG, ROUNDING, Fix, Replacement, Skip, fix

T = TypeVar("T")

HALF_TYPES = frozenset({"FLOAT16", "BFLOAT16"})
MALFORMED = Skip("its operands or attributes are not those that the op takes")


class FlexBuilder(SizeBuilder):
    """Builds in the place of one Flex node."""

    def __init__(self, node: DraftNode, build: Builder) -> None:
        super().__init__(build.draft, build.graph, build.before, build.prefix)
        self.added, self.sized = build.added, build.sized
        self.node = node
        self.name = node.name.removeprefix("Flex")

    @cached_property
    def attributes(self) -> dict[str, Any]:
        """A file may leave out those that have their default."""
        return exact_attributes(self.node.custom_options or b"")

    @property
    def result(self) -> Value:
        return self.node.output

    def is_used(self, value: Value) -> bool:
        return bool(value.uses) or value in self.graph.outputs


Lowering = Callable[..., Replacement]  # takes the builder, then each operand


def or_skip(build: Callable[..., T], *arguments: Any) -> T | Skip:
    try:
        return build(*arguments)
    except NeedsFixedShape as error:
        return Skip(str(error), PIN_FLAG)
    except CannotBuild as error:
        return Skip(str(error))
    except (ModelError, TypeError, LookupError, ValueError, ArithmeticError):
        return MALFORMED


class Family:
    """Decorates lowerings that share an id. They see float32 in place of other floats, unless `any_type`."""

    def __init__(self, id: str, sentence: str, error: str) -> None:
        self._id, self._sentence, self._error = id, sentence, error

    def __call__(self, *names: str, any_type: bool = False) -> Callable[[Lowering], Fix]:
        ops = [f"Flex{name}" for each in names for name in each.split()]

        def as_fix(lowering: Lowering) -> Fix:
            def rewrite(node: DraftNode, build: Builder) -> Replacement:
                values = node.operands + node.results
                if not any_type and any(each.type in (*HALF_TYPES, "FLOAT64") for each in values):
                    return None
                if any(each.is_quantized for each in values):
                    return Skip("its tensors are quantized, which TensorFlow's kernels do not see")
                return or_skip(lowering, FlexBuilder(node, build), *node.operands)

            return fix(self._id, self._sentence, ops=ops, error=self._error, resizable=True)(rewrite)

        return as_fix


exact = Family("flex-layout", "Flex ops that move, pick, count or compare elements become builtins.", EXACT)
rounded = Family("flex-arithmetic", "Flex ops that compute become one builtin, or a few.", ROUNDING)
approximate = Family(
    "flex-erf", "Flex Erf becomes GELU where it is part of one, or a polynomial.", "within 1e-6"
)
random = Family(
    "flex-random",
    "Flex ops that draw random numbers become builtins.",
    "other draws, same distribution, no fixed seed",
)
