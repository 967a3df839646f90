"""Tracing nodes back to what makes them necessary: a shape, a loop's counter, or a size that data decides."""

from typing import NamedTuple

from tflite_partition.facts.model_facts import Facts
from tflite_partition.graph.dataflow import called_subgraphs
from tflite_partition.graph.model import OPTIONAL, Model, Node, Subgraph
from tflite_partition.graph.schema import DType, Op
from tflite_partition.ops.definition import DynamicKind
from tflite_partition.ops.traits import READS_SHAPE


class Root(NamedTuple):
    """One cause. `subject` is the type, the op or the rule's id, for those kinds."""

    kind: str  # flex, shapes, loop, dynamic, type, op, rule, or other
    subject: str = ""

    @property
    def id(self) -> str:
        return f"{self.kind}:{self.subject}" if self.subject else self.kind


FLEX, SHAPES, LOOP, DYNAMIC = Root("flex"), Root("shapes"), Root("loop"), Root("dynamic")


class Origins(NamedTuple):
    nodes: dict[int, Root]  # those that would be gone with their cause
    tensors: dict[int, Root]  # their results, which would then be constants
    dynamic: dict[int, Root]  # the nodes that leave a size open, less those that only pass one on


def loop_subgraphs(model: Model) -> set[int]:
    graphs = model.subgraphs if len(model.subgraphs) > 1 else ()
    return {i for graph in graphs for n in graph.nodes if n.op == Op.WHILE for i in called_subgraphs(n)}


def trace(facts: Facts, subgraph: Subgraph, is_loop: bool) -> Origins:
    tensors = subgraph.tensors
    scalars = [t for t in subgraph.inputs if t != OPTIONAL and not tensors[t].shape] if is_loop else []
    found = Origins({}, {t: LOOP for t in scalars if tensors[t].type == DType.INT32}, {})
    open_sizes = {each.node: each.cause.kind for each in facts.prepared(subgraph.index).dynamic}
    if not (found.tensors or open_sizes or READS_SHAPE & {node.op for node in subgraph.nodes}):
        return found
    by_data: set[int] = set()  # tensors behind a size that the data decides
    marked = set(found.tensors)  # those, and the ones that have a root
    for node in subgraph.nodes:
        if marked.isdisjoint(node.inputs) and node.op not in READS_SHAPE and node.index not in open_sizes:
            continue
        is_behind = not by_data.isdisjoint(node.inputs)
        roots = [found.tensors[t] for t in node.inputs if t in found.tensors]
        root = None
        if node.op in READS_SHAPE:
            root = DYNAMIC if is_behind else SHAPES
        elif roots and node.op != Op.CUSTOM and _follows(node, subgraph, found.tensors):
            root = min(roots)
        if root:
            found.nodes[node.index] = root
            found.tensors.update(dict.fromkeys(node.outputs, root))
            marked.update(node.outputs)
        # A call is dynamic because its body is, and the body tells why.
        if open_sizes.get(node.index) not in (None, DynamicKind.CALLEE) and not is_behind:
            found.dynamic[node.index] = _why_open(node, open_sizes[node.index], roots)
        if is_behind or found.dynamic.get(node.index) == DYNAMIC:
            by_data.update([t for t in node.outputs if t != OPTIONAL])
            marked.update(node.outputs)
    return found


def _follows(node: Node, subgraph: Subgraph, known: dict[int, Root]) -> bool:
    return all(t == OPTIONAL or t in known or subgraph.tensors[t].is_constant for t in node.inputs)


def _why_open(node: Node, cause: DynamicKind, roots: list[Root]) -> Root:
    if node.is_flex:
        return FLEX
    if node.op == Op.WHILE:
        return FLEX if cause is DynamicKind.LIST else LOOP
    if cause is DynamicKind.OPEN_SIZE:
        return SHAPES
    return min(roots) if roots and cause is DynamicKind.COMPUTED_INPUT else DYNAMIC
