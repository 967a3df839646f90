"""From a loaded model to a draft of it."""

from weakref import WeakKeyDictionary

from tflite_partition.draft.graph import Draft, DraftNode, DraftSignature, Graph, Value
from tflite_partition.graph.dataflow import called_subgraphs
from tflite_partition.graph.memory_plan import planned_addresses
from tflite_partition.graph.model import SCALE_FIELDS, Model, Node, Subgraph, Tensor
from tflite_partition.graph.schema import Op

_views: WeakKeyDictionary[object, dict[int, memoryview | None]] = WeakKeyDictionary()


def draft_of(model: Model) -> Draft:
    """`graphs[i].listed[t]` is tensor t of subgraph i, and `graphs[i].nodes[n]` its node n."""
    graphs = [Graph(subgraph.name, subgraph) for subgraph in model.subgraphs]
    for graph, subgraph, addresses in zip(graphs, model.subgraphs, planned_addresses(model), strict=True):
        _read_values(graph, subgraph, addresses)
        _read_nodes(graph, subgraph, graphs)
    signatures = []
    for key, index, inputs, outputs in model.signatures:
        values = graphs[index].listed
        ports = ([(name, values[tensor]) for name, tensor in side] for side in (inputs, outputs))
        signatures.append(DraftSignature(key, graphs[index], *ports))
    return Draft(model, graphs, signatures, dict(model.metadata))


def stored_data(tensor: Tensor) -> memoryview | None:
    """Always the same view, so `is` tells whether a value still has these bytes, without reading them."""
    if not tensor.is_embedded:
        return None
    views = _views.setdefault(tensor.store, {})
    if tensor.buffer not in views:
        views[tensor.buffer] = tensor.data
    return views[tensor.buffer]


def stored_options(node: Node) -> memoryview | None:
    """The same for custom options."""
    options = node.custom_options
    return _views.setdefault(node.store, {}).setdefault(node.index, options) if options else None


def _value(tensor: Tensor) -> Value:
    return Value(
        tensor.type,
        tensor.shape,
        tensor.shape_signature,
        tensor.name,
        tensor.quantization,
        tensor.sparsity,
        stored_data(tensor),
        tensor.external_buffer,
        tensor.is_variable,
        origin=tensor,
    )


def _read_values(graph: Graph, subgraph: Subgraph, addresses: dict[int, int]) -> None:
    values = graph.listed = [_value(tensor) for tensor in subgraph.tensors]
    for tensor, address in addresses.items():
        values[tensor].address = address
    for value in values:
        if value.quantization and (details := value.quantization.details):
            named = {field: details.get(field, -1) for field in SCALE_FIELDS}
            value.scale_values = {field: values[t] for field, t in named.items() if 0 <= t < len(values)}


def _read_nodes(graph: Graph, subgraph: Subgraph, graphs: list[Graph]) -> None:
    value_at = [*graph.listed, None].__getitem__  # -1 is an operand that is left out
    graph.inputs, graph.outputs = list(map(value_at, subgraph.inputs)), list(map(value_at, subgraph.outputs))
    for node in subgraph.nodes:
        graph.insert(
            DraftNode(
                node.op,
                tuple(map(value_at, node.inputs)),
                tuple(map(value_at, node.outputs)),
                node.options,
                node.options_type,
                node.name if node.op == Op.CUSTOM else "",
                stored_options(node),
                node.version,
                tuple(map(value_at, node.intermediates)),
                tuple(graphs[index] for index in called_subgraphs(node)),
                node,
            )
        )
    if subgraph.control_edges:
        nodes = dict(enumerate(graph.nodes))
        edges = subgraph.control_edges
        graph.control_edges = [(nodes[a], nodes[b]) for a, b in edges if a in nodes and b in nodes]
