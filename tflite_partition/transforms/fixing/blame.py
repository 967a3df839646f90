"""Finding the first rewrite after which a model computes something else."""

from bisect import bisect_left
from collections.abc import Callable

from tflite_partition.draft.graph import Draft
from tflite_partition.transforms.fixing.attempt import Attempt, RewriteStep
from tflite_partition.transforms.fixing.stock import StockFaults


def first_faulty_step(attempt: Attempt, differs: Callable[[Draft], bool]) -> RewriteStep | None:
    """None if no step is to blame: the fault is there before the first, or comes only after the last."""

    stock = StockFaults(attempt.draft.source, attempt.request.input_shapes)

    def differs_after(steps: int) -> bool:
        partial = Attempt(attempt.draft.source, attempt.request, attempt.omitted, steps)
        partial.finish(stock)
        return differs(partial.draft)

    count = bisect_left(range(len(attempt.steps) + 1), True, key=differs_after)
    return attempt.steps[count - 1] if 0 < count <= len(attempt.steps) else None
