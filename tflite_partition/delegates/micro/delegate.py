"""TFLite Micro as a target. It has no fallback, so a node that it leaves stops the model."""

from collections.abc import Collection, Iterable

from tflite_partition.delegates.delegate import Delegate, Selection
from tflite_partition.delegates.findings import Hazard, NodeFailure, ReportSection
from tflite_partition.delegates.micro import failures
from tflite_partition.delegates.micro.failures import misread_nodes
from tflite_partition.delegates.micro.kernels import EVERY_OP, IN_ORDER, KERNELS
from tflite_partition.delegates.micro.scratch import ONLY_PREPARED
from tflite_partition.delegates.micro.section import micro_section
from tflite_partition.delegates.micro.shapes import as_micro_reads
from tflite_partition.delegates.plan import Offer, Plan
from tflite_partition.delegates.rule import Finding, RuleBook, Stage, op_key, unsupported_op
from tflite_partition.delegates.scope import Scope
from tflite_partition.graph.dataflow import reachable_subgraphs
from tflite_partition.graph.model import OPTIONAL, Model, Node
from tflite_partition.partitioner.selection import Limits


class Micro(Delegate):
    name = failures.NAME
    summary = "TFLite Micro's reference kernels"
    checked_against = "tflite-micro 0.dev20261023182759"
    accuracy = "checked"
    host = "Micro"
    grouping = "runs"  # it runs the nodes in the file's order
    has_fixed_limit = True
    is_last_resort = True
    rules = RuleBook(
        KERNELS,
        EVERY_OP,
        [(ONLY_PREPARED.id, ONLY_PREPARED.sentence)],
    )
    runs_on = "micro"

    def judge(self, scope: Scope) -> dict[int, Finding]:
        seen = scope.cached(as_micro_reads)
        is_invoked = scope.subgraph.index in scope.facts.cached(_invoked_subgraphs)
        return {node.index: why for node in scope.nodes if (why := _first_breach(node, seen, is_invoked))}

    def as_judged(self, node: Node, scope: Scope) -> tuple[Node, Scope]:
        return node, scope.cached(as_micro_reads)

    def select(self, scope: Scope, rejected: Collection[int], limits: Limits) -> Selection:
        return super().select(scope, rejected, Limits())

    def failures(self, offer: Offer) -> Iterable[NodeFailure]:
        return [*failures.subgraph_failures(offer.scope), *failures.node_failures(offer)]

    def hazards(self, offer: Offer) -> Iterable[Hazard]:
        return misread_nodes(offer)

    def section(self, plan: Plan) -> ReportSection | None:
        return micro_section(plan)

    def assumptions(self, model: Model) -> list[str]:
        main, found = model.subgraphs[0], []
        if any(-1 in main.tensors[index].shape_signature for index in main.inputs if index != OPTIONAL):
            found.append("Micro resizes no input: each free dimension keeps the size that the file gives it.")
        if len({signature.subgraph for signature in model.signatures}) > 1:
            found.append(
                "Micro invokes only subgraph 0; it prepares the other signatures, and never runs them."
            )
        return found


def _invoked_subgraphs(model: Model) -> frozenset[int]:
    return frozenset(reachable_subgraphs(model, 0))


def _first_breach(node: Node, scope: Scope, is_invoked: bool) -> Finding | None:
    """As `RuleBook.judge`, but a subgraph that nothing calls is only prepared."""
    own = IN_ORDER.get(op_key(node))
    if own is None:
        return unsupported_op(node)
    if not is_invoked:
        own = [*(each for each in own if each.stage != Stage.INVOKE), ONLY_PREPARED]
    for each in own:
        if (found := each.check(node, scope)) is not None:
            return each.finding(found)
    return None
