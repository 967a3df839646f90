"""A node on one line, with all that a rule might look at."""

from tflite_partition.graph.model import OPTIONAL, Node, Subgraph, Tensor

_MOST_VALUES = 10


def describe_node(subgraph: Subgraph, node: Node) -> str:
    inputs, outputs = (
        ", ".join("-" if index == OPTIONAL else describe_tensor(subgraph.tensors[index]) for index in side)
        for side in (node.inputs, node.outputs)
    )
    options = " ".join(f"{key}={value}" for key, value in node.options.items() if value)
    return f"node {node.index} {node.name} v{node.version} ({inputs}) -> ({outputs}) {options}".rstrip()


def describe_tensor(tensor: Tensor) -> str:
    text = f"{tensor.type.lower()}{list(tensor.shape)}".replace(" ", "")
    if (quantization := tensor.quantization) and len(quantization.scales) == 1:
        text += f" q({quantization.scales[0]:.4g},{','.join(map(str, quantization.zero_points))})"
    elif quantization:
        text += f" q({len(quantization.scales)} on axis {quantization.dimension})"
    if tensor.is_embedded:
        telling = tensor.type in ("INT32", "INT64") and tensor.elements <= _MOST_VALUES
        text += f" ={list(tensor.values or ())}" if telling else " const"
    return text + (" variable" if tensor.is_variable else "")
