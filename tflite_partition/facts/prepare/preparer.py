"""Preparing a model's subgraphs in the order in which the runtime offers them to a delegate."""

from collections.abc import Mapping

from tflite_partition.facts.prepare.calls import Returned
from tflite_partition.facts.prepare.result import PreparedSubgraph, describe_dynamic
from tflite_partition.facts.prepare.walk import ReplacedNodes, Walk
from tflite_partition.graph.model import OPTIONAL, Model

Arguments = tuple[tuple[int, ...], ...]

_CALLED = ", which it calls,"
_MOST_DEPTH = 40  # of calls within calls
_MOST_VARIANTS = 8  # of one subgraph, by the shapes of its arguments


class Preparer:
    """Prepares each subgraph when it is first asked for."""

    def __init__(self, model: Model, delegated: Mapping[int, ReplacedNodes] | None = None) -> None:
        self._model, self._delegated = model, delegated or {}
        self._in_order: list[PreparedSubgraph] = []
        self._variants: dict[int, dict[Arguments, tuple[PreparedSubgraph, Returned]]] = {}
        self._last_called: dict[int, PreparedSubgraph] = {}
        self._running: list[int] = []

    def subgraph(self, index: int) -> PreparedSubgraph:
        """A body has the shapes that its last caller in an earlier subgraph gave it."""
        for next_index in range(len(self._in_order), index + 1):
            self._in_order.append(self._last_called.get(next_index) or self._walk(next_index, None))
        return self._in_order[index]

    def why_dynamic(self, index: int) -> str | None:
        """A sentence on the subgraph's first dynamic tensor, if it has one."""
        return describe_dynamic(self._model.subgraphs[index], self.subgraph(index))

    def _walk(self, index: int, arguments: Arguments | None) -> PreparedSubgraph:
        self._running.append(index)
        try:
            delegated = self._delegated.get(index, ReplacedNodes())
            return Walk(self._model.subgraphs[index], delegated, self._call).run(arguments)
        finally:
            self._running.pop()

    def _call(self, index: int, arguments: Arguments) -> Returned:
        if index < 0 or index in self._running or len(self._running) > _MOST_DEPTH:
            raise LookupError("the call leads nowhere")
        variants = self._variants.setdefault(index, {})
        if arguments not in variants:
            if len(variants) == _MOST_VARIANTS:  # the caller keeps the file's shapes
                return next(iter(variants.values()))[1]._replace(shapes=())
            prepared = self._walk(index, arguments)
            variants[arguments] = prepared, self._returned(index, prepared)
        self._last_called[index], returned = variants[arguments]
        return returned

    def _returned(self, index: int, prepared: PreparedSubgraph) -> Returned:
        subgraph = self._model.subgraphs[index]
        if prepared.dynamic:
            _, position, cause = prepared.dynamic[0]
            if _CALLED not in cause:  # name the innermost culprit
                culprit = f"{subgraph.nodes[position].name} at node {position} of subgraph {index}"
                cause = f"{culprit}{_CALLED} has a dynamic output: {cause}"
            return Returned((), cause)
        if prepared.dynamic_outputs:
            type = subgraph.tensors[prepared.dynamic_outputs[0]].type
            return Returned((), f"subgraph {index}{_CALLED} has an output of type {type}")
        return Returned([() if t == OPTIONAL else prepared.tensors[t].shape for t in subgraph.outputs], None)
