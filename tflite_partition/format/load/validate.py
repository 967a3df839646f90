"""Limits on input, and the checks that let later stages index freely. docs/limits.md lists the limits."""

from collections.abc import Iterable, Sequence
from itertools import chain

from tflite_partition.errors import ModelError
from tflite_partition.graph.dataflow import called_subgraphs, may_call
from tflite_partition.graph.model import OPTIONAL, Model, Node, Subgraph

# Checks that let later stages index freely. Python would accept a negative index in silence.


def check_references(
    indices: Sequence[int], available: int, subgraph: int, holder: str, kind: str, lowest_valid: int = 0
) -> None:
    """Check unsigned indices, one for each tensor or node. Those below `lowest_valid` name nothing."""
    largest = max(indices, default=-1)
    if largest >= max(available, lowest_valid):
        raise _out_of_range(
            f"{holder} {indices.index(largest)} of subgraph {subgraph}", kind, largest, available
        )


def check_operands(operands: Sequence[tuple[int, ...]], available: int, subgraph: int) -> None:
    """Check one list of tensors for each node."""
    used = list(chain.from_iterable(operands))
    if used and (min(used) < OPTIONAL or max(used) >= available):
        for index, tensors in enumerate(operands):
            _check(tensors, available, f"node {index} of subgraph {subgraph}", "tensor", OPTIONAL)


def check_model(model: Model) -> None:
    count = len(model.subgraphs)
    has_calls = any(may_call(op) for op, _, _ in model.operator_codes)
    for subgraph in model.subgraphs:
        ends = subgraph.inputs + subgraph.outputs
        _check(ends, len(subgraph.tensors), f"subgraph {subgraph.index}", "tensor", OPTIONAL)
        for node in subgraph.nodes if has_calls else ():
            if called := called_subgraphs(node):
                _check(called, count, f"node {node.index} of subgraph {subgraph.index}", "subgraph")
    for signature in model.signatures:
        holder = f"signature {signature.key!r}"
        _check([signature.subgraph], count, holder, "subgraph")
        tensors = [tensor for _, tensor in signature.inputs + signature.outputs]
        _check(tensors, len(model.subgraphs[signature.subgraph].tensors), holder, "tensor")


def check_lazy_fields(model: Model) -> None:
    """Read all that is otherwise read on demand."""
    for subgraph in model.subgraphs:
        for tensor in subgraph.tensors:
            _ = tensor.name, tensor.shape_signature, tensor.quantization, tensor.sparsity
        for node in subgraph.nodes:
            _ = node.options, node.custom_options


def _out_of_range(holder: str, kind: str, index: int, available: int) -> ModelError:
    return ModelError(f"{holder} refers to {kind} {index}, which is out of range: there are {available}")


def _check(indices: Iterable[int], available: int, holder: str, kind: str, lowest: int = 0) -> None:
    for index in indices:
        if not lowest <= index < available:
            raise _out_of_range(holder, kind, index, available)


def is_in_order(nodes: Sequence[Node]) -> bool:
    """No node reads what it or a later one writes, so none overlaps itself or is in a cycle."""
    written: set[int] = set()
    for node in reversed(nodes):
        written.update(node.outputs)
        if not written.isdisjoint(node.inputs):
            return False
    return True


def check_acyclic(subgraph: Subgraph) -> None:
    """A tensor is ready once its first writer has run. Inputs and variables hold a value from the start."""
    nodes = subgraph.nodes
    unready = {tensor for node in nodes for tensor in node.outputs} - {OPTIONAL, *subgraph.inputs}
    unready.difference_update(tensor.index for tensor in subgraph.tensors if tensor.is_variable)
    waiting: dict[int, list[int]] = {}
    missing: dict[int, int] = {}
    for node in nodes:
        if not unready.isdisjoint(node.inputs):
            needed = unready.intersection(node.inputs)
            missing[node.index] = len(needed)
            for tensor in needed:
                waiting.setdefault(tensor, []).append(node.index)
        elif not missing:
            unready.difference_update(node.outputs)
        else:
            written = list(node.outputs)
            for tensor in written:
                unready.discard(tensor)
                for reader in waiting.pop(tensor, ()):
                    missing[reader] -= 1
                    if not missing[reader]:
                        del missing[reader]
                        written += nodes[reader].outputs
    if missing:
        node = nodes[min(missing)]
        raise ModelError(
            f"subgraph {subgraph.index} has a cycle: "
            f"the inputs of node {node.index} ({node.name}) are never ready"
        )


# Limits on input, far above real use. docs/limits.md lists them.


MAX_SUBGRAPHS = 100_000
MAX_NODES = 2_000_000  # in a whole model, as are the next three
MAX_TENSORS = 5_000_000
MAX_BUFFERS = 5_000_000
MAX_INDICES = 50_000_000  # operands and dimensions
MAX_NAMES = 100_000  # operator codes, metadata entries, signatures and their tensors
MAX_NAME_BYTES = 64 << 20
MAX_RANK = 256
MAX_SHARING = 16  # elements read on demand, for each byte of the file, beyond UNSHARED_ELEMENTS
UNSHARED_ELEMENTS = 16 << 20
MAX_REPEATED = 1 << 20  # by which shared shapes, operands or names may exceed the file's size

MAX_BUNDLE_DEPTH = 8
MAX_BUNDLE_MEMBERS = 200_000
MAX_UNPACKED_BYTES = 16 << 30  # from one bundle, or from one stream
MAX_COMPRESSION_RATIO = 200  # for what a bundle unpacks beyond UNCHECKED_BYTES
UNCHECKED_BYTES = 256 << 20
MAX_TEXT_BYTES = 512 << 20  # C source is held in memory
TEXT_TOO_LONG = f"this is text of more than {MAX_TEXT_BYTES >> 20} MiB, which is the limit for C arrays"

_MAXIMA = {
    "subgraphs": MAX_SUBGRAPHS,
    "nodes": MAX_NODES,
    "tensors": MAX_TENSORS,
    "buffers": MAX_BUFFERS,
    "operands and dimensions": MAX_INDICES,
    "operator codes, signatures and metadata entries": MAX_NAMES,
    "bytes of names": MAX_NAME_BYTES,
}
_SHAREABLE = ("operands and dimensions", "bytes of names")


class Budget:
    """Counts what a model declares before it is read.

    Tables can share vectors, so a small file could otherwise declare billions of entries.
    """

    def __init__(self, file_size: int) -> None:
        self._file_size = file_size
        self._spent = dict.fromkeys(_MAXIMA, 0)
        self._left_on_demand = UNSHARED_ELEMENTS + MAX_SHARING * file_size

    def spend_on_demand(self, elements: int) -> None:
        """For names, scales and options, which an outlined model does share between tensors."""
        self._left_on_demand -= elements
        if self._left_on_demand < 0:
            raise ModelError("the file is damaged: its names, scales and options are far larger than it is")

    def spend(self, what: str, count: int) -> None:
        total = self._spent[what] = self._spent[what] + count
        if total > self._file_size + (MAX_REPEATED if what in _SHAREABLE else 0):
            raise ModelError(
                f"the file is truncated or damaged: {self._file_size:,} bytes cannot hold {total:,} {what}"
            )
        if total > _MAXIMA[what]:
            raise ModelError(f"the model has more than {_MAXIMA[what]:,} {what}, which is the limit")
