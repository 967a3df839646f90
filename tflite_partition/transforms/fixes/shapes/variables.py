"""Variables that never change, or that no output depends on."""

from collections.abc import Iterator

from tflite_partition.draft.dead import has_effect, remove_unread
from tflite_partition.draft.graph import Draft, DraftNode, Graph, Value
from tflite_partition.facts.prepare.operands import fits_signature
from tflite_partition.transforms.fixes.rule import draft_pass

_MOST_FOLLOWED = 4096  # values computed from one variable


@draft_pass(
    "frozen-variables",
    "A variable that is only initialised and read becomes a constant, and one that no output needs goes.",
)
def frozen_variables(draft: Draft) -> Iterator[Value]:
    if len(draft.graphs) == 1:
        return
    if any(value and value.type == "RESOURCE" for graph in draft.entry_graphs() for value in graph.inputs):
        return  # the app may name any variable
    nodes = [node for graph in draft.graphs for node in graph.nodes]
    starts = [node for node in nodes if node.op == "CALL_ONCE" and node.calls]
    handles: dict[tuple[str, str], list[Value]] = {}
    for node in nodes:
        if node.op == "VAR_HANDLE":
            key = node.options.get("container") or "", node.options.get("shared_name") or ""
            handles.setdefault(key, []).extend(node.results)
        elif node.op in ("ASSIGN_VARIABLE", "READ_VARIABLE") and any(
            v.is_constant for v in node.operands[:1]
        ):
            return  # old files name variables by number
    named = {value for graph in draft.graphs for value in graph.outputs}
    initializers = {node.calls[0] for node in starts}
    for values in handles.values():
        if _feeds_only_itself(values, named):
            yield from _drop(values)
        else:
            yield from _freeze(values, initializers, named)
    for node in starts:
        if node.graph and not node.calls[0].nodes:
            node.graph.remove(node)


def _feeds_only_itself(handles: list[Value], named: set[Value | None]) -> bool:
    """As the seed of a Keras dropout does, which still counts up when the model only infers."""
    own, pending = set(handles), list(handles)
    seen = set(handles)
    while pending:
        if (value := pending.pop()) in named or len(seen) > len(own) + _MOST_FOLLOWED:
            return False
        for node in value.uses:
            if node.op == "ASSIGN_VARIABLE" and node.operands[0] in own:
                continue
            if has_effect(node) or (value in own and node.op != "READ_VARIABLE"):
                return False
            pending += [each for each in node.results if each not in seen]
            seen.update(node.results)
    return True


def _drop(handles: list[Value]) -> Iterator[Value]:
    for handle in handles:
        for node in [each for each in handle.uses if each.op == "ASSIGN_VARIABLE"]:
            graph = node.graph
            assert graph is not None
            graph.remove(node)
            remove_unread(graph, [value.producer for value in node.operands if value.producer])
            yield handle


def _freeze(handles: list[Value], initializers: set[Graph], named: set[Value | None]) -> Iterator[Value]:
    users = [node for handle in handles for node in handle.uses]
    reads = [node for node in users if node.op == "READ_VARIABLE" and node.results]
    others = [node for node in users if node.op != "READ_VARIABLE"]
    if not reads or len(others) != 1 or not named.isdisjoint([*handles, *(node.output for node in reads)]):
        return
    (assignment,) = others
    if assignment.op != "ASSIGN_VARIABLE" or assignment.graph not in initializers:
        return
    stored = assignment.operands[-1]
    if not stored.is_constant or stored.scale_values or not all(_gives(read, stored) for read in reads):
        return
    for node in [*reads, assignment]:
        graph, handle = node.graph, node.operands[0].producer
        assert graph is not None and handle is not None
        for output in node.results:
            constant = stored.copy()
            constant.quantization = output.quantization
            graph.replace_uses(output, constant)
            yield output
        graph.remove(node)
        remove_unread(graph, [handle])


def _gives(read: DraftNode, stored: Value) -> bool:
    signature = read.output.signature
    fits = signature is None or fits_signature(stored.shape, signature)
    return fits and read.output.type == stored.type
