"""What an app must link in order to run a model's TensorFlow ops."""

from typing import NamedTuple

from tflite_partition.analysis.flex.tables import library_by_op
from tflite_partition.delegates.custom_ops import STOCK_OPS
from tflite_partition.graph.model import Model, Node
from tflite_partition.graph.schema import Op

RUNTIME_WARNING = (
    "Today's pip runtimes (ai-edge-litert, TensorFlow 2.19 and 2.21) cannot run Flex ops at all; "
    "TensorFlow 2.18 can."
)
ANDROID_WARNING = (
    "On Android, the last tensorflow-lite-select-tf-ops is 2.16.1. It is not aligned for 16 KB pages, "
    "which Google Play requires (tensorflow#94048), and the Play services runtime has no Flex."
)
LIBRARY_NOTES = {
    "stock": "It is in the stock mobile Flex library.",
    "tf-text": "It needs TF Text's kernels as well as the Flex library.",
    "sentencepiece": "It needs SentencePiece's kernels as well as the Flex library.",
    "none": "It is not in the stock mobile Flex library, so it needs a build with its kernel.",
}


class UnprefixedOp(NamedTuple):
    """A custom op with the name of a TensorFlow op. Without the prefix, Flex will not take it."""

    op: str
    library: str  # a key of LIBRARY_NOTES, for the Flex op that it would become
    fix: str
    places: tuple[tuple[int, int], ...]  # (subgraph, node)


def tensorflow_op(node: Node) -> str:
    return node.name.removeprefix("Flex")


def library_of(op: str) -> str:
    return library_by_op().get(op, "tf-text" if op.startswith("TFText>") else "none")


def selective_build_ops(model: Model) -> list[str]:
    """As JSON without spaces, this is the line that LiteRT's list_flex_ops_no_kernel prints."""
    return sorted({tensorflow_op(node) for graph in model.subgraphs for node in graph.nodes if node.is_flex})


def unprefixed_tensorflow_ops(model: Model) -> list[UnprefixedOp]:
    places: dict[str, list[tuple[int, int]]] = {}
    for subgraph in model.subgraphs:
        for node in subgraph.nodes:
            if node.op == Op.CUSTOM and not node.is_flex and node.name not in STOCK_OPS:
                places.setdefault(node.name, []).append((subgraph.index, node.index))
    return [
        UnprefixedOp(op, library_of(op), _prefix_fix(op), tuple(found))
        for op, found in places.items()
        if library_by_op().get(op) in ("stock", "none")
    ]


def _prefix_fix(op: str) -> str:
    fix = "Unless the app registers a kernel for it, convert with SELECT_TF_OPS in target_spec.supported_ops"
    if library_of(op) == "stock":
        return fix + "."
    return f'{fix} and "{op}" in target_spec.experimental_select_user_tf_ops.'
