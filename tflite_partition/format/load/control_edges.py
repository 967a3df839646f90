"""The `model_control_dependencies` metadata: extra ordering edges between nodes."""

from collections.abc import Iterator

from tflite_partition.graph.model import ControlEdges

METADATA_NAME = "model_control_dependencies"
VERSION = 1


def parse_control_edges(data: memoryview, subgraphs: int) -> list[ControlEdges] | None:
    """Return each subgraph's edges, or None where the runtime ignores the metadata."""
    numbers = _varints(data)
    try:
        if next(numbers) != VERSION or next(numbers) != subgraphs:
            return None
        edges = []
        for _ in range(subgraphs):
            count = next(numbers)
            pairs = [(_signed(next(numbers)), _signed(next(numbers))) for _ in range(count)]
            edges.append(tuple(pairs))
    except StopIteration:
        return None
    has_trailing_bytes = next(numbers, None) is not None or data[-1] >= 0x80
    return None if has_trailing_bytes else edges


def _varints(data: memoryview) -> Iterator[int]:
    value = shift = 0
    for byte in data:
        if shift < 32:  # the runtime's arithmetic wraps at 32 bits
            value |= (byte & 0x7F) << shift
        shift += 7
        if byte < 0x80:
            yield value & 0xFFFFFFFF
            value = shift = 0


def _signed(zigzag: int) -> int:
    return -(zigzag >> 1) - 1 if zigzag & 1 else zigzag >> 1
