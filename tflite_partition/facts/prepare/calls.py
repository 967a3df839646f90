"""The kernels that prepare other subgraphs: IF, WHILE, STABLEHLO_CASE and STABLEHLO_COMPOSITE."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from tflite_partition.facts.prepare.operands import KernelContext, Shape
from tflite_partition.graph.dataflow import called_subgraphs

# How many of each op's inputs choose a branch, and are no arguments.
SELECTORS = {"IF": 1, "STABLEHLO_CASE": 1, "WHILE": 0, "STABLEHLO_COMPOSITE": 0}


class Returned(NamedTuple):
    """What a caller learns from preparing a subgraph."""

    shapes: Sequence[Shape]  # of its outputs
    cause: str | None  # why the caller's outputs are dynamic, if they are


Callee = Callable[[int, tuple[tuple[int, ...], ...]], Returned]  # from a subgraph and its arguments' shapes


def prepare_call(op: KernelContext, callee: Callee) -> Returned:
    """One dynamic tensor anywhere in a body makes all the caller's outputs dynamic."""
    arguments = tuple(op.shapes()[SELECTORS[op.node.op] :])
    bodies = [callee(index, arguments) for index in called_subgraphs(op.node)]
    if op.node.op == "WHILE":
        _, body = bodies  # the condition may be as dynamic as it likes
        if body.cause or all(map(_keeps_shape, arguments, body.shapes)):
            return body
        return Returned((), "its body changes the shape of a loop variable")
    dynamic = next((body for body in bodies if body.cause), None)
    if dynamic or all(body.shapes == bodies[0].shapes for body in bodies):
        return dynamic or bodies[0]
    return Returned((), "its branches return different shapes")


def _keeps_shape(before: Shape, after: Shape) -> bool:
    """The kernel lets a scalar become a vector of one, and so any pair whose first sizes add up to one."""
    return before == after or sum(before[:1]) + sum(after[:1]) == 1
