"""Custom ops that a stock runtime cannot run by itself, and who provides them."""

from typing import NamedTuple

from tflite_partition.delegates.plan import Plan
from tflite_partition.graph.model import Node
from tflite_partition.graph.schema import Op

# Nodes that hold code for an NPU: the device, and the library that runs it.
COMPILED_OPS = {
    "edgetpu-custom-op": ("Edge TPU", "Coral's delegate (libedgetpu)"),
    "ethos-u": ("Ethos-U", "Arm's driver, through TFLite Micro's ethos-u kernel or the Linux delegate"),
    "DISPATCH_OP": ("NPU", "CompiledModel with its vendor's libLiteRtDispatch library"),
    "NeutronGraph": ("Neutron NPU", "NXP's Neutron delegate (libneutron_delegate.so) or its Micro kernel"),
}
# What BuiltinOpResolver registers.
STOCK_OPS = frozenset(
    {"AudioSpectrogram", "Mfcc", "NumericVerify", "TFLite_Detection_PostProcess", "aeq.hadamard_rotation"}
)
_MEDIAPIPE_OPS = frozenset(
    [
        "Convolution2DTransposeBias",
        "KmeansEmbeddingLookup",
        "Landmarks2TransformMatrix",
        "MaxPoolingWithArgmax2D",
        "MaxUnpooling2D",
        "NGramHash",
        "Resampler",
        "TransformLandmarks",
        "TransformTensorBilinear",
    ]
)
_PROVIDERS_BY_PREFIX = {
    "tftext:": "TF Text",
    "TFText>": "TF Text",
    "TFSentencepiece": "MediaPipe's or the Task Library's text tasks",
    "Signal": "TFLite Micro's signal library",
}


def may_keep_state(node: Node) -> bool:
    """Whether preparing a custom op again could reset it. Flex keeps its state outside the nodes."""
    is_known = (
        node.is_flex or node.name in COMPILED_OPS or node.name in STOCK_OPS or node.name in _MEDIAPIPE_OPS
    )
    return node.op == Op.CUSTOM and not is_known


class CustomOp(NamedTuple):
    name: str
    places: list[tuple[int, int]]  # (subgraph, node)
    provider: str | None
    device: str | None  # where the node is already compiled for one


def needed_custom_ops(plan: Plan) -> list[CustomOp]:
    """In the file's order. Flex ops are not among them."""
    places: dict[str, list[tuple[int, int]]] = {}
    for subgraph in plan.model.subgraphs:
        nodes = [n for n in subgraph.nodes if n.op == Op.CUSTOM and not n.is_flex and n.name not in STOCK_OPS]
        if nodes and subgraph.index not in plan.skipped:
            served = _served(plan, subgraph.index)
            for node in nodes:
                if node.name in COMPILED_OPS or node.index not in served:
                    places.setdefault(node.name, []).append((subgraph.index, node.index))
    return [CustomOp(name, found, *_origin(name)) for name, found in places.items()]


def _served(plan: Plan, subgraph: int) -> set[int]:
    """Interpreter prepares every node before it applies a static-only delegate, so that one serves none."""
    served: set[int] = set()
    for outcome in plan.outcomes:
        if outcome.delegate.static_only and outcome.delegate.host == "Interpreter":
            break
        if offer := outcome.offers.get(subgraph):
            served.update(node for macro in offer.made for node in macro.nodes)
    return served


def _origin(name: str) -> tuple[str | None, str | None]:
    if name in COMPILED_OPS:
        device, library = COMPILED_OPS[name]
        return library, device
    if name in _MEDIAPIPE_OPS:
        return "MediaPipe", None
    return next((who for prefix, who in _PROVIDERS_BY_PREFIX.items() if name.startswith(prefix)), None), None
