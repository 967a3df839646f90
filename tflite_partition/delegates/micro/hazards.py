"""Nodes that Micro runs without complaint, though it misreads their weights or shapes."""

from collections.abc import Callable, Iterator

from tflite_partition.delegates.findings import Hazard
from tflite_partition.delegates.micro.failures import NAME
from tflite_partition.delegates.micro.kernels import ASSERTIONS
from tflite_partition.delegates.micro.kernels.common import MAX_RANK
from tflite_partition.delegates.micro.requirement import KernelCall, as_check
from tflite_partition.delegates.micro.shapes import as_micro_reads, is_unread
from tflite_partition.delegates.plan import Offer
from tflite_partition.delegates.rule import Effect, Rule, op_key
from tflite_partition.graph.schema import DType, Op

_SOURCE = "TFLite Micro's allocator and reference kernels"
_DEBUG_ONLY = "A debug build of Micro aborts on {}"
_ANY_RANK = ("RESHAPE", "SQUEEZE", "SHAPE", "PACK", "UNPACK", "SPLIT", "SPLIT_V", "GATHER", "GATHER_ND")


def _reads_unread(call: KernelCall) -> bool:
    stored = call.scope.subgraph.tensors
    return any(is_unread(stored[tensor.index], call.scope.facts) for tensor in call.inputs.values())


def _reads_sparse(call: KernelCall) -> bool:
    return any(tensor.is_sparse for tensor in call.inputs.values())


def _is_hybrid_lstm(call: KernelCall) -> bool:
    if call.node.op != Op.UNIDIRECTIONAL_SEQUENCE_LSTM or not {0, 1} <= call.inputs.keys():
        return False
    return call.input().type == DType.FLOAT32 != call.input(1).type


def _overruns_shape(call: KernelCall) -> bool:
    tensors = (*call.inputs.values(), *call.outputs.values())
    return call.node.op not in _ANY_RANK and any(tensor.rank > MAX_RANK for tensor in tensors)


def _misread(
    id: str, applies: Callable[[KernelCall], bool], message: str, effect: Effect = Effect.WRONG
) -> Rule:
    return Rule(
        id, message, as_check(lambda call: "it has this pattern" if applies(call) else None), effect=effect
    )


_MISREAD = (
    _misread(
        "wrong-unread-weights",
        _reads_unread,
        "Micro reads no weights that lie outside the flatbuffer, and computes with what the arena holds.",
    ),
    _misread("wrong-sparse-weights", _reads_sparse, "Micro reads sparse weights as if they were dense."),
    _misread(
        "micro-shape-overrun",
        _overruns_shape,
        f"Micro copies a shape into room for {MAX_RANK} dimensions, and a longer one overwrites the stack.",
        Effect.HAZARD,
    ),
    _misread(
        "wrong-hybrid-lstm",
        _is_hybrid_lstm,
        "Micro reads a float LSTM's quantized weights as floats: it needs full integer quantization.",
    ),
)


def misread_nodes(offer: Offer) -> Iterator[Hazard]:
    scope = offer.scope.cached(as_micro_reads)
    calls = [KernelCall(node, scope) for node in offer.taken]
    yield from _failed_assertions(calls, scope.subgraph.index)
    for rule in _MISREAD:
        if nodes := tuple(node.index for node in offer.taken if rule.check(node, scope)):
            yield Hazard(rule.id, NAME, scope.subgraph.index, nodes, rule.sentence, _SOURCE, rule.effect)


def _failed_assertions(calls: list[KernelCall], subgraph: int) -> Iterator[Hazard]:
    """One for each id. It describes the first of its nodes."""
    found: dict[tuple[str, Effect], tuple[str, list[int]]] = {}
    for call in calls:
        for each in ASSERTIONS.get(op_key(call.node), ()):
            if what := each.check(call.node, call.scope):
                is_wrong = each.effect is Effect.WRONG
                opening = "Micro computes {} wrongly" if is_wrong else _DEBUG_ONLY
                message = f"{opening.format(call.node.name)}, as {what}. {each.remedy or each.sentence}"
                key = f"{'wrong' if is_wrong else NAME}-{each.id}", each.effect
                found.setdefault(key, (message, []))[1].append(call.node.index)
    for (id, effect), (message, nodes) in found.items():
        yield Hazard(id, NAME, subgraph, tuple(dict.fromkeys(nodes)), message, _SOURCE, effect)
