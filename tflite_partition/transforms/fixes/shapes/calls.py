"""Calls that need not be calls: an IF that always goes one way, and a composite that a delegate refuses."""

from collections.abc import Iterator

from tflite_partition.draft.builder import Builder
from tflite_partition.draft.dead import has_effect
from tflite_partition.draft.emitter import CannotBuild
from tflite_partition.draft.graph import Draft, DraftNode, Graph, Value
from tflite_partition.draft.replace import fitted, replace
from tflite_partition.transforms.fixes.editable import editable_graphs
from tflite_partition.transforms.fixes.rule import Skip, draft_pass, fix
from tflite_partition.transforms.fixes.shapes.folder import Folder, take_back

_STATEFUL = Skip("its body has state, random numbers or custom ops, which a copy would not share")


@draft_pass("constant-condition", "An IF whose condition is constant becomes the branch that it takes.")
def constant_condition(draft: Draft) -> Iterator[Value | tuple[DraftNode, Skip]]:
    nodes = [node for graph in editable_graphs(draft) for node in graph.nodes if node.op == "IF"]
    folder = Folder(draft)
    for node in nodes:
        condition = node.operands[0].array if node.operands and not node.operands[0].is_variable else None
        if (
            not (node.graph and node.results and len(node.calls) == 2)
            or condition is None
            or condition.size != 1
        ):
            continue
        graph, output, branch = node.graph, node.output, node.calls[0 if condition.item() else 1]
        if branch is graph or not _can_copy(branch, node, 1):
            yield node, _STATEFUL
            continue
        build = Builder(draft, graph, node, output.name)
        results = build.inline(branch, node.operands[1:])
        try:
            replacement = fitted(dict(zip(node.results, results, strict=True)), build, folder.named)
        except CannotBuild:
            take_back(build)
            continue
        replace(graph, replacement, build.added, folder.named)
        draft.assume_sizes(build.sized)
        yield output


@fix(
    "inline-composite",
    "A composite op becomes the nodes of its body.",
    ops=["STABLEHLO_COMPOSITE"],
    resizable=True,
    opens_body=True,
    rank=10,
)
def inline_composite(node: DraftNode, build: Builder) -> list[Value] | Skip | None:
    if len(node.calls) != 1 or node.calls[0] is build.graph:
        return None
    if not _can_copy(node.calls[0], node, 0):
        return _STATEFUL
    return build.inline(node.calls[0], node.operands)


def _can_copy(body: Graph, caller: DraftNode, selectors: int) -> bool:
    fits = len(body.inputs) == len(caller.operands) - selectors and len(body.outputs) == len(caller.results)
    is_whole = None not in body.inputs and None not in body.outputs
    return fits and is_whole and not body.control_edges and not any(map(has_effect, body.nodes))
