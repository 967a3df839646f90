"""Which elements a slice picks along each axis of its input."""

from tflite_partition.facts.prepare.operands import KernelContext, Shape


def slice_ranges(op: KernelContext) -> list[range]:
    return [
        range(begin, size if length == -1 else begin + length)
        for size, begin, length in zip(op.shape(), op.values(1), op.values(2), strict=True)
    ]


def strided_slice(op: KernelContext) -> tuple[list[range], Shape]:
    """The ranges, and the output's shape: that has the new axes, and lacks the shrunk ones."""
    sizes, strides = op.shape(), op.values(3)
    ellipsis, shrunk = op.option("ellipsis_mask"), op.option("shrink_axis_mask")
    new_axes = op.option("new_axis_mask") & ~ellipsis
    ranges: list[range] = []
    shape: list[int] = []

    def take_whole(count: int) -> None:
        whole = sizes[len(ranges) : len(ranges) + count]
        ranges.extend(map(range, whole))
        shape.extend(whole)

    for position, stride in enumerate(strides):
        if ellipsis >> position & 1:
            added = (new_axes & ((1 << len(strides)) - 1)).bit_count()
            take_whole(max(len(sizes) + added - len(strides) + 1, 1))
        elif new_axes >> position & 1:
            shape.append(1)
        elif len(ranges) < len(sizes):
            picked = _picked(op, position, sizes[len(ranges)], stride)
            if shrunk >> position & 1:
                ranges.append(range(picked.start, picked.start + 1))
            else:
                ranges.append(picked)
                shape.append(len(picked))
    take_whole(len(sizes))
    return ranges, shape


def _picked(op: KernelContext, position: int, size: int, stride: int) -> range:
    if op.option("offset"):  # the end counts from the beginning, which need not be constant
        begin = op.values(1)[position] if op.is_fixed(1) else 0
        return range(begin, begin + op.values(2)[position], stride)
    begin = None if op.option("begin_mask") >> position & 1 else op.values(1)[position]
    end = None if op.option("end_mask") >> position & 1 else op.values(2)[position]
    return range(size)[begin:end:stride]
