"""TensorLists become plain tensors. A list is rewritten in all of its subgraphs, or in none."""

from collections.abc import Iterator
from itertools import compress

from tflite_partition.draft.builder import Builder
from tflite_partition.draft.graph import Draft, DraftNode, Graph, Value
from tflite_partition.draft.inference import declared_shape
from tflite_partition.draft.inference.flow import Flow
from tflite_partition.draft.replace import replace
from tflite_partition.transforms.fixes.editable import editable_graphs
from tflite_partition.transforms.fixes.flex.list_flow import COPYING_OPS, LIST_MAKERS, ListFlow, list_flows
from tflite_partition.transforms.fixes.flex.list_form import ListForm, form_of, short_name
from tflite_partition.transforms.fixes.flex.list_ops import LIST_OPS, ListOps, stored_type
from tflite_partition.transforms.fixes.flex.lowering import FlexBuilder, or_skip
from tflite_partition.transforms.fixes.rule import Skip, draft_pass

_MOST_WAVES = 16  # each goes through the whole model

OPS = frozenset({*LIST_MAKERS, *(f"FlexTensorList{name}" for name in LIST_OPS)})


@draft_pass("flex-tensor-list", "A TensorList becomes a plain tensor, which the same loops carry.")
def tensor_lists(draft: Draft) -> Iterator[Value | tuple[DraftNode, Skip]]:
    if not (flows := list(list_flows(draft))):
        return
    editable = set(editable_graphs(draft))
    interface = {value for graph in draft.entry_graphs() for value in graph.inputs + graph.outputs}
    for flow in _in_waves(draft, flows):
        nodes = [node for node in flow.nodes if node.is_flex]
        named = [node.results[0] for node in nodes if node.results]
        skip = _obstacle(flow, editable, interface) or or_skip(_rewrite, draft, flow)
        yield from ((node, skip) for node in nodes) if skip else named


def _in_waves(draft: Draft, flows: list[ListFlow]) -> Iterator[ListFlow]:
    """With static inputs, one layer's list tells the sizes of the next one's, which then keeps its shape."""
    is_static = all(value.is_static for graph in draft.entry_graphs() for value in graph.inputs if value)
    for _ in range(_MOST_WAVES if is_static else 0):
        sizes = Flow()
        sizes.run(draft)
        sizes.commit()
        sized = [_is_sized(flow) for flow in flows]
        if all(sized) or not any(sized):
            break
        yield from compress(flows, sized)
        flows = [flow for flow, is_done in zip(flows, sized, strict=True) if not is_done]
    yield from flows


def _is_sized(flow: ListFlow) -> bool:
    form = or_skip(form_of, flow)
    return isinstance(form, ListForm) and -1 not in form.element


def _obstacle(flow: ListFlow, editable: set[Graph], interface: set[Value | None]) -> Skip | None:
    if not interface.isdisjoint(flow.values):
        return Skip("its list is an input or output of the model")
    for node in flow.nodes:
        if node.name not in OPS | COPYING_OPS | {"WHILE", "IF"} or node.graph not in editable:
            return Skip(f"its list passes through {node.name}, for which no rewrite is known")
    return None


def _rewrite(draft: Draft, flow: ListFlow) -> None:
    form = form_of(flow)
    described = [(value, value.type, value.shape, value.signature) for value in flow.values]
    for value in flow.values:
        value.type, value.shape, value.signature = (
            stored_type(form),
            declared_shape(form.signature),
            form.signature,
        )
    builders = [
        FlexBuilder(node, Builder(draft, node.graph, node, node.results[0].name))
        for node in flow.nodes
        if node.graph and not node.calls
    ]
    try:
        replacements = [_replacement(b, form) for b in builders]
    except Exception:
        for b in builders:
            for added in b.added:
                b.graph.remove(added)
        for value, *description in described:
            value.type, value.shape, value.signature = description  # type: ignore[assignment]
        raise
    draft.assume_sizes(value for b in builders for value in b.node.operands + b.node.results)
    # Backwards, since a node's result may be its own operand, which an earlier node's result then replaces.
    for b, replacement in reversed(list(zip(builders, replacements, strict=True))):
        replace(b.graph, replacement, b.added, b.graph.outputs)


def _replacement(b: FlexBuilder, form: ListForm) -> dict[Value, Value]:
    node = b.node
    if node.name in COPYING_OPS:
        results: Value | list[Value] = node.operands[: len(node.results)]
    else:
        results = LIST_OPS[short_name(node)](ListOps(b, form), *node.operands)
    pairs = zip(node.results, [results] if isinstance(results, Value) else results, strict=True)
    return {
        old: b.copy(new) if old in b.graph.outputs and new.producer not in b.added else new
        for old, new in pairs
    }
