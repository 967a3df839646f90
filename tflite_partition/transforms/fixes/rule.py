"""What a fix is: an id, a sentence, and a plain function."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from types import ModuleType
from typing import NamedTuple

from tflite_partition.draft.builder import Builder
from tflite_partition.draft.graph import Draft, DraftNode, Value

EXACT = "exact"
ROUNDING = "within float rounding"
ANY_OP = "*"
SLOWER = "slower"
PIN_FLAG = "--input-shape or --batch"

OPT_INS = {
    "int32-io": "INT64 inputs and outputs become INT32",
    "float32": "float64 ops are computed in float32",
    "unroll": "loops of a fixed count are unrolled, which makes the file larger",
    SLOWER: "rewrites may add much work or size, so that the delegate takes more nodes",
}


class Skip(NamedTuple):
    """Why a fix does not apply to a node, for the user, and the flag that would let it."""

    why: str  # "the input is quantized"
    flag: str | None = None


# A value for each of the node's outputs, or new values for any values of the graph. None says that the
# node is not the fix's pattern, which is no news to the user.
Replacement = Value | Sequence[Value] | Mapping[Value, Value] | Skip | None
Rewrite = Callable[[DraftNode, Builder], Replacement]
# Yields each value around which it changed the draft, and each node that it had to leave.
Edit = Callable[[Draft], Iterator[Value | tuple[DraftNode, Skip]]]


class Fix(NamedTuple):
    """Replaces one node. It only adds nodes with the builder, so an attempt can be taken back."""

    id: str
    sentence: str
    rewrite: Rewrite
    ops: tuple[str, ...]  # builtins, custom ops' names such as FlexErf, or ANY_OP
    error: str
    opt_in: str | None
    resizable: bool
    opens_body: bool
    cures: str | None
    rank: int
    exact_for: Callable[[DraftNode], bool] | None

    def is_exact(self, node: DraftNode) -> bool:
        return self.error == EXACT or bool(self.exact_for and self.exact_for(node))


class Pass(NamedTuple):
    """Edits a whole draft, for what no single node's replacement can do."""

    id: str
    sentence: str
    edit: Edit
    error: str
    opt_in: str | None


def fix(
    id: str,
    sentence: str,
    *,
    ops: Iterable[str],
    error: str = EXACT,
    opt_in: str | None = None,
    resizable: bool = False,
    opens_body: bool = False,
    cures: str | None = None,
    rank: int = 0,
    exact_for: Callable[[DraftNode], bool] | None = None,
) -> Callable[[Rewrite], Fix]:
    """The fixes for an op are tried by rising `rank`, until the delegate takes all that one builds.

    `error` is EXACT, ROUNDING, or a bound such as "within 2e-7".
    `exact_for` picks the nodes whose bits it keeps all the same. Only those are rewritten before a decision.
    `opt_in` is the name in `--allow` without which the fix is only suggested.
    `resizable` says that it is right for every shape; other fixes see only nodes whose shapes are static.
    `opens_body` keeps the result even where blockers are left in it, as in a subgraph that it inlines.
    `cures` reserves the fix for nodes with the hazard or failure of this id.
    """
    return lambda rewrite: Fix(
        id, sentence, rewrite, tuple(ops), error, opt_in, resizable, opens_body, cures, rank, exact_for
    )


def always(_: DraftNode) -> bool:
    """For `exact_for`, where a fix shares its id with others that round."""
    return True


def draft_pass(
    id: str, sentence: str, *, error: str = EXACT, opt_in: str | None = None
) -> Callable[[Edit], Pass]:
    """It runs again after other rewrites, so it must yield no value once nothing is left to change."""
    return lambda edit: Pass(id, sentence, edit, error, opt_in)


def rules_in(*modules: ModuleType) -> list[Fix | Pass]:
    """In the order in which the modules define them."""
    found = (each for module in modules for each in vars(module).values() if isinstance(each, Fix | Pass))
    return list({id(each): each for each in found}.values())
