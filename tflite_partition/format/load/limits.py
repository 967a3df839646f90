"""Limits on input, far above real use. docs/limits.md lists them."""

from tflite_partition.errors import ModelError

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
