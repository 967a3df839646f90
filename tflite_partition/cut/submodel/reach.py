"""The nodes that some results depend on, through tensors and through state."""

from collections.abc import Collection, Iterable, Sequence

from tflite_partition.facts.state import State, Use
from tflite_partition.graph.model import OPTIONAL, Subgraph
from tflite_partition.graph.schema import Op


def needed_nodes(
    subgraph: Subgraph,
    uses: Sequence[Use],
    outputs: Iterable[int],
    roots: Iterable[int] = (),
    given: Collection[int] = (),
) -> tuple[int, ...]:
    """The `roots`, and all that they and the `outputs` need when the `given` tensors come from outside.

    A node that uses state needs every writer of it: a later writer decides what the next invoke reads.
    """
    writers: dict[int | State, list[int]] = {}
    for node, use in zip(subgraph.nodes, uses, strict=True):
        for written in (*node.outputs, *(use.states if use.writes else ())):
            if written != OPTIONAL and written not in given:
                writers.setdefault(written, []).append(node.index)
    initialisers = [node.index for node in subgraph.nodes if node.op == Op.CALL_ONCE]

    needed: set[int] = set()
    pending = [*roots, *(index for tensor in outputs for index in writers.pop(tensor, ()))]
    while pending:
        node = subgraph.nodes[pending.pop()]
        if node.index in needed:
            continue
        needed.add(node.index)
        if node.op == Op.CALL_ONCE:  # it touches all state, but waits only for other initialisers
            pending += initialisers
            initialisers = []
            continue
        reads: list[int | State] = [*node.inputs, *uses[node.index].states]
        pending += [writer for read in reads for writer in writers.pop(read, ())]
    return tuple(sorted(needed))
