"""The two delegates: their rule books, and how they choose among the supported nodes."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import chain

from tflite_partition.delegates.delegate import Selection
from tflite_partition.delegates.findings import Hazard
from tflite_partition.delegates.float16 import Float16Delegate
from tflite_partition.delegates.gpu import (
    composites,
    custom,
    elementwise,
    hazards,
    indexing,
    layers,
    movement,
    tensor_types,
    wrong_results,
)
from tflite_partition.delegates.gpu.common import LEFT_ON_CPU, MAX_RANK
from tflite_partition.delegates.gpu.tensor_types import CLASSIC_VERSIONS, COMPUTED_PER_TENSOR, LITERT_VERSIONS
from tflite_partition.delegates.patterns import pattern_hazards
from tflite_partition.delegates.plan import Offer
from tflite_partition.delegates.profile import GPU
from tflite_partition.delegates.rule import UNSUPPORTED_OP, Finding, Rule, RuleBook, RuleTable
from tflite_partition.delegates.scope import Scope
from tflite_partition.graph.dataflow import called_subgraphs
from tflite_partition.graph.model import Model
from tflite_partition.partitioner.selection import Limits, as_libcxx, as_libstdcxx

_FAMILIES = (elementwise, layers, movement, indexing, tensor_types, custom)


def _rule_book(
    tables: Sequence[RuleTable], types: RuleTable, caps: Mapping[str, Rule], every_op: Sequence[Rule]
) -> RuleBook:
    """The version comes last: a converter raises it because of a type or a shape, the better reason."""
    ops = {
        op: (*types[op], *rules, *([caps[op]] if op in caps else []))
        for op, rules in sorted(chain.from_iterable(table.items() for table in tables))
    }
    return RuleBook(ops, every_op, [(LEFT_ON_CPU.rule, LEFT_ON_CPU.sentence)])


class _GpuDelegate(Float16Delegate):
    accuracy = "checked"
    static_only = True
    limits = Limits(max_partitions=1)
    left_on_cpu = LEFT_ON_CPU
    profile = GPU

    def judge(self, scope: Scope) -> dict[int, Finding]:
        """Too high a rank breaks other rules as well, and is their cause."""
        rejected = super().judge(scope)
        for node in scope.nodes if rejected else ():
            is_ruled_out = node.index in rejected and rejected[node.index].rule != UNSUPPORTED_OP
            if is_ruled_out and (rank := MAX_RANK.check(*self.as_judged(node, scope))):
                rejected[node.index] = MAX_RANK.finding(rank)
        return rejected


class GpuClassic(_GpuDelegate):
    name = "gpu-classic"
    summary = "The TFLite GPU delegate V2 (Interpreter)"
    checked_against = "the delegate in mediapipe 0.10.21, on ai-edge-litert 2.4.1"
    host = "Interpreter"
    rules = _rule_book(
        [family.CLASSIC for family in _FAMILIES],
        tensor_types.CLASSIC_TYPES,
        CLASSIC_VERSIONS,
        [MAX_RANK],
    )
    tie_break = staticmethod(as_libstdcxx)

    def hazards(self, offer: Offer) -> Iterator[Hazard]:
        yield from pattern_hazards(self.name, offer, wrong_results.CLASSIC, wrong_results.CLASSIC_SOURCE)
        yield from hazards.computed_scalars(self.name, offer)
        yield from hazards.batch_mismatch(self.name, offer)

    def assumptions(self, model: Model) -> list[str]:
        ops = {node.op for subgraph in model.subgraphs for node in subgraph.nodes}
        needs_opencl = not ops.isdisjoint(("SPLIT", "SPLIT_V"))
        return ["The device has OpenCL; without it, SPLIT and SPLIT_V stay on the CPU."] * needs_opencl


class Gpu(_GpuDelegate):
    name = "gpu"
    summary = "LiteRT's GPU accelerator (CompiledModel)"
    checked_against = "ai-edge-litert 2.4.1, WebGPU back end"
    host = "CompiledModel"
    has_fixed_limit = True
    rules = _rule_book(
        [*(family.LITERT for family in _FAMILIES), composites.LITERT],
        tensor_types.LITERT_TYPES,
        LITERT_VERSIONS,
        [MAX_RANK, COMPUTED_PER_TENSOR],
    )
    tie_break = staticmethod(as_libcxx)
    runs_on = "gpu"

    def select(self, scope: Scope, rejected: Collection[int], limits: Limits) -> Selection:
        """It has its own kernel for each composite that it takes, so the body is never run."""
        selection = super().select(scope, rejected, limits)
        taken = frozenset(selection.claims[0])
        calls = [node for node in scope.nodes if node.op == composites.OP and node.index in taken]
        return selection._replace(
            skipped_subgraphs=[body for node in calls for body in called_subgraphs(node)]
        )

    def hazards(self, offer: Offer) -> Iterator[Hazard]:
        yield from pattern_hazards(self.name, offer, wrong_results.LITERT, wrong_results.LITERT_SOURCE)
        yield from hazards.rejoined_splits(self.name, offer, wrong_results.LITERT_SOURCE)
        yield from hazards.sparse_weights(self.name, offer)
        yield from hazards.composite_crash(self.name, offer)
        yield from hazards.batch_mismatch(self.name, offer)

    def assumptions(self, model: Model) -> list[str]:
        notes = composites.assumptions(model)
        if any(tensor.is_variable for subgraph in model.subgraphs for tensor in subgraph.tensors):
            notes.append(
                "The runtime loads variable tensors. CompiledModel 2.4.1 refuses a model that has any."
            )
        return notes
