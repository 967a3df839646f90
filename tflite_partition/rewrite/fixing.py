"""`fix` from start to end."""

from collections.abc import Callable, Iterator

from tflite_partition.cost.estimate import Estimate
from tflite_partition.cut.reorder import best_order, reorder
from tflite_partition.draft.freeze import Frozen, freeze
from tflite_partition.draft.graph import Draft
from tflite_partition.graph.model import Model
from tflite_partition.rewrite.arena.shrink import within_arena
from tflite_partition.rewrite.attempt import Attempt
from tflite_partition.rewrite.request import FixRequest
from tflite_partition.rewrite.result import Change, FixResult, why_locked
from tflite_partition.rewrite.rule import EXACT
from tflite_partition.rewrite.search import Search


def fix_model(
    model: Model, request: FixRequest, progress: Callable[[str], None] = lambda _: None
) -> FixResult:
    result = _rewritten(model, request, progress)
    if request.max_arena is None:
        return result
    progress("Shrinking the arena")
    return within_arena(result, request, request.max_arena)


def _rewritten(model: Model, request: FixRequest, progress: Callable[[str], None]) -> FixResult:
    before = request.estimate(model)
    score = request.score(before)
    if (score.is_perfect and not request.input_shapes) or why_locked(model):
        return FixResult(before, before, None, [], None)
    asked, request = request, request.for_fixing(model)
    score = request.score(before if request == asked else request.estimate(model))
    search = Search(model, request, score, progress)
    best = search.best()
    reasons = search.reasons()
    after, changes = best.estimate, list(_changes(best))
    progress("Reordering")
    if reordered := _reordered(best.draft, best.frozen, after, request):
        after = reordered
        changes.append(Change("reorder", "Nodes are put in an order that joins partitions.", EXACT, []))
    if not request.input_shapes and not request.score(after).beats(score):
        return FixResult(before, before, None, [], best, reasons)
    if not changes and set(after.model.operator_codes) < set(model.operator_codes):
        changes.append(Change("unused-codes", "Operator codes that no node uses are dropped.", EXACT, []))
    after = after if request == asked else asked.estimate(after.model)
    return FixResult(before, after, best.draft, changes, best, reasons)


def _reordered(draft: Draft, frozen: Frozen, estimate: Estimate, request: FixRequest) -> Estimate | None:
    found = None if estimate.score.is_perfect else best_order(estimate)
    if found is None:
        return None
    reorder(draft, found.orders)
    reordered = request.estimate(freeze(draft).model)
    if request.score(reordered).beats(request.score(estimate)):
        return reordered
    for index in found.orders:
        draft.graphs[index].reorder(frozen.nodes[index])
    return None


def _changes(attempt: Attempt) -> Iterator[Change]:
    by_id: dict[str, Change] = {}
    for rule, tensor in (use for step in attempt.steps for use in step.uses):
        by_id.setdefault(rule.id, Change(rule.id, rule.sentence, rule.error, [], rule.opt_in)).tensors.append(
            tensor
        )
    if attempt.guards:
        sentence = "Nodes that stop the model after a resize for which other rewrites do not hold."
        by_id["size-guard"] = Change("size-guard", sentence, EXACT, [])
    return iter(by_id.values())
