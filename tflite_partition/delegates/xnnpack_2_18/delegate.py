"""The default CPU delegate of TensorFlow Lite 2.18."""

from collections import Counter
from collections.abc import Iterator

from tflite_partition.delegates.chain import apply_chain
from tflite_partition.delegates.findings import Hazard
from tflite_partition.delegates.flex import Flex
from tflite_partition.delegates.patterns import pattern_hazards, wrong_pattern
from tflite_partition.delegates.plan import Offer, Plan
from tflite_partition.delegates.rule import Effect, merged
from tflite_partition.delegates.xnnpack import Xnnpack
from tflite_partition.delegates.xnnpack.weights import READ_ELSEWHERE
from tflite_partition.delegates.xnnpack_2_18.failures import FAULTS
from tflite_partition.delegates.xnnpack_2_18.rules import RULES
from tflite_partition.facts.constants import Constants
from tflite_partition.facts.model_facts import Facts
from tflite_partition.formatting import counted
from tflite_partition.graph.model import Model, Node, Tensor

# Nodes that the XNNPACK of TensorFlow Lite 2.18 takes and then computes wrongly.
#
# It unpacks a subgraph's weights into one buffer, and uses that buffer again for the next subgraph. By then
# it
# has copied the filters and biases, but its other kernels read their constants from the buffer at each
# invoke.


_SOURCE = "running TensorFlow 2.18.1 with XNNPACK against its CPU kernels"

# The operands that it copies, the filter first.
COPIED_OPERANDS = {
    "BATCH_MATMUL": (1,), "CONV_2D": (1, 2), "DEPTHWISE_CONV_2D": (1, 2), "FULLY_CONNECTED": (1, 2),
    "PRELU": (1,), "TRANSPOSE_CONV": (1, 3),
}  # fmt: skip
_DELEGATED = frozenset({
    *COPIED_OPERANDS,
    "ABS", "ADD", "ASSIGN_VARIABLE", "AVERAGE_POOL_2D", "CEIL", "CONCATENATION", "DEPTH_TO_SPACE",
    "DIV", "ELU", "FLOOR", "GELU", "HARD_SWISH", "LEAKY_RELU", "LOGISTIC", "MAX_POOL_2D", "MAXIMUM", "MEAN",
    "MINIMUM", "MUL", "NEG", "PAD", "QUANTIZE", "RELU", "RELU6", "RELU_N1_TO_1", "RESHAPE", "RESIZE_BILINEAR",
    "ROUND", "RSQRT", "SLICE", "SOFTMAX", "SPACE_TO_DEPTH", "SPLIT", "SQRT", "SQUARE", "SQUARED_DIFFERENCE",
    "STRIDED_SLICE", "SUB", "SUM", "TANH", "TRANSPOSE",
})  # fmt: skip


def wrong_results(delegate: str, offer: Offer) -> Iterator[Hazard]:
    yield from pattern_hazards(delegate, offer, _PATTERNS, _SOURCE)
    scope = offer.scope
    if scope.subgraph.index >= scope.facts.cached(_last_to_unpack):
        return
    if nodes := sorted(node.index for node in offer.taken if buffered_operands(node, scope.constants)):
        message = (
            "XNNPACK 2.18 unpacks the float16, 8-bit or sparse weights of every subgraph into one buffer, "
            "so these nodes read a later subgraph's weights."
        )
        yield Hazard(
            "wrong-weight-buffer",
            delegate,
            scope.subgraph.index,
            tuple(nodes),
            message,
            _SOURCE,
            Effect.WRONG,
        )


def buffered_operands(node: Node, constants: Constants) -> list[int]:
    """The places of the inputs that the node would read from the shared buffer at each invoke."""
    copied = COPIED_OPERANDS.get(node.op, ())
    if not any(tensor in constants.weights for tensor in node.inputs[1:2]):  # the bias of a changing filter
        copied = ()
    inputs = enumerate(node.inputs if node.op in _DELEGATED else ())
    return [place for place, tensor in inputs if tensor in constants.unpacked and place not in copied]


def _last_to_unpack(model: Model) -> int:
    """The index of the subgraph whose weights stay in the buffer."""
    offered = (each for each in reversed(model.subgraphs[1:]) if not each.is_validation)
    return next((each.index for each in offered if Constants(each.tensors, each.nodes).unpackers), 0)


@wrong_pattern(
    "same-padding",
    "CONV_2D DEPTHWISE_CONV_2D",
    2,
    "XNNPACK 2.18 gives only the bias where a SAME convolution's stride steps over the end of its input.",
)
def _same_padding(node: Node, _: Tensor, data: Tensor, weights: Tensor) -> bool:
    """It computes the padding in unsigned numbers, and here that would be negative. A 1x1 filter has none."""
    if node.options.get("padding") != "SAME" or weights.shape[1:3] == (1, 1):
        return False
    return any(
        (size - 1) % max(node.options.get(f"stride_{axis}", 1), 1)
        > (taps - 1) * node.options.get(f"dilation_{axis}_factor", 1)
        for axis, size, taps in zip("hw", data.shape[1:], weights.shape[1:], strict=False)
    )


_PATTERNS = merged(_same_padding)


class Xnnpack218(Xnnpack):
    version = "2.18"
    summary = "The default CPU delegate of TensorFlow Lite 2.18"
    checked_against = "TensorFlow 2.18.1"
    rules = Xnnpack.rules._replace(ops=RULES, afterwards=[READ_ELSEWHERE])
    faults = FAULTS
    runs_on = "xnnpack-2.18"

    def hazards(self, offer: Offer) -> Iterator[Hazard]:
        return wrong_results(self.name, offer)

    def assumptions(self, model: Model) -> list[str]:
        return []

    def warning(self, model: Model) -> str | None:
        return "TensorFlow Lite 2.18 cannot load weights from other files." if model.external_files else None


# Whether an app that ships 2.18 gets another plan than today's.


def older_plan_note(model: Model, facts: Facts | None = None) -> str | None:
    """A sentence on how the stock interpreter of 2.18 differs from today's on this model, if it does."""
    facts = facts or Facts(model)
    old, new = (apply_chain(model, [Flex(), each()], facts=facts) for each in (Xnnpack218, Xnnpack))
    known = {(each.id, each.subgraph, each.node) for each in new.failures}
    for failure in old.failures:
        if (failure.id, failure.subgraph, failure.node) not in known:
            return f"On 2.18, node {failure.node} of subgraph {failure.subgraph} fails. {failure.message}"
    for hazard in old.hazards:
        return f"On 2.18, node {hazard.nodes[0]} of subgraph {hazard.subgraph} is wrong. {hazard.message}"
    before, now = _partitions(old), _partitions(new)
    if before == now:
        return None
    taken_before, taken_now = ({node for nodes in each for node in nodes} for each in (before, now))
    left = Counter(
        model.subgraphs[graph].nodes[node].name for graph, node in sorted(taken_now - taken_before)
    )
    ops = f"; it leaves {', '.join(op for op, _ in left.most_common())} on the CPU" if left else ""
    return (
        f"XNNPACK's plan is another on 2.18: it takes {counted(len(taken_before), 'node')} in "
        f"{counted(len(before), 'partition')}, against {len(taken_now)} in {len(now)} today{ops}."
    )


def _partitions(plan: Plan) -> list[list[tuple[int, int]]]:
    offers = plan.outcomes[-1].offers
    return [[(index, node) for node in made.nodes] for index, offer in offers.items() for made in offer.made]
