"""Rows read and written at known places, as an unrolled loop does: slices and one concatenation do it all."""

from collections.abc import Sequence

from tflite_partition.draft.builder import Builder
from tflite_partition.draft.graph import Value
from tflite_partition.draft.inference.context import NodeContext
from tflite_partition.draft.inference.sizes import is_fixed, signature_of
from tflite_partition.facts.prepare.operands import axis_of
from tflite_partition.facts.prepare.slices import strided_slice

_MOST_PARTS = 4096


def plain_rows(op: NodeContext, build: Builder) -> Value | None:
    rule, node = _RULES.get(op.source.op), op.source
    if rule is None or node.output.type in ("STRING", "RESOURCE", "VARIANT"):
        return None
    data = (
        node.operands
        if node.op == "CONCATENATION"
        else node.operands[: 1 + (node.op == "DYNAMIC_UPDATE_SLICE")]
    )
    if any(value.is_variable or not _has_scale_of(value, node.output) for value in data):
        return None
    return rule(op, build)


def _has_scale_of(value: Value, other: Value) -> bool:
    return value.type == other.type and (value.is_float or value.quantization == other.quantization)


def _size(value: Value, axis: int) -> int:
    if value.signature is None or value.signature[axis] == -1:
        raise LookupError("only Invoke knows the size")
    return value.signature[axis]


def _parts(value: Value, axis: int) -> Sequence[Value]:
    node = value.producer
    if node is None or node.op != "CONCATENATION" or axis_of(node.options.get("axis", 0), value.rank) != axis:
        return [value]
    is_plain = node.options.get("fused_activation_function", "NONE") == "NONE" and all(
        each.signature and each.signature[axis] != -1 and not each.is_variable and _has_scale_of(each, value)
        for each in node.operands
    )
    return node.operands if is_plain else [value]


def _rows(build: Builder, value: Value, axis: int, start: int, stop: int) -> list[Value]:
    if not 0 <= start <= stop <= _size(value, axis):
        raise IndexError("the kernel would fail")
    found, pending = [], [(value, start, stop)]
    while pending:
        whole, first, last = pending.pop()
        parts, end = _parts(whole, axis), whole.shape[axis]
        if last - first == end and end:
            found.append(whole)
        elif first < last and len(parts) == 1:
            found.append(_cut(build, parts[0], axis, first, last))
        else:
            for part in reversed(parts) if first < last else ():
                size = part.shape[axis]
                end -= size
                if first < end + size and end < last:
                    pending.append((part, max(first - end, 0), min(last - end, size)))
    return found


def flattened(build: Builder, value: Value) -> Value:
    """One concatenation for those that the turns have nested, which kept each turn's work constant."""
    if value.producer is None or value.producer.op != "CONCATENATION" or not value.signature:
        return value
    axis, pending = value.producer.options.get("axis", 0) % value.rank, [value]
    leaves: list[Value] = []
    while pending and len(leaves) + len(pending) <= _MOST_PARTS:
        if (parts := _parts(whole := pending.pop(), axis)) == [whole]:
            leaves.append(whole)
        else:
            pending += reversed(parts)
    return value if pending or leaves in ([value], value.producer.operands) else build.concat(leaves, axis)


def _cut(build: Builder, value: Value, axis: int, start: int, stop: int) -> Value:
    def along(here: int, elsewhere: Sequence[int]) -> list[int]:
        return [here if each == axis else size for each, size in enumerate(elsewhere)]

    if axis == 0 and value.data and value.array is not None and not value.is_quantized:  # without a copy
        shape, step = (stop - start, *value.shape[1:]), value.array[:1].nbytes
        return Value(value.type, shape, shape, value.name, data=value.data[start * step : stop * step])
    zeros = [0] * value.rank
    if value.is_static:
        return build.slice(value, along(start, zeros), along(stop - start, value.shape))
    others = (1 << value.rank) - 1 - (1 << axis)  # SLICE would make a resizable tensor dynamic
    bounds = along(start, zeros), along(stop, zeros), [1] * value.rank
    return build.op("STRIDED_SLICE", value, *bounds, begin_mask=others, end_mask=others)


def _joined(build: Builder, parts: Sequence[Value], axis: int) -> Value | None:
    return build.concat(parts, axis) if parts else None


def _shaped(op: NodeContext, build: Builder, value: Value | None) -> Value | None:
    signature = op.source.output.signature
    return None if value is None or signature is None else build.reshape(value, signature)


def _concatenation(op: NodeContext, build: Builder) -> Value | None:
    if op.option("fused_activation_function", "NONE") != "NONE":
        return None
    axis, operands = axis_of(op.option("axis"), len(op.dims())), op.source.operands
    parts = [value for value in operands if _size(value, axis)]
    return None if parts == operands else _joined(build, parts, axis)


def _gather(op: NodeContext, build: Builder) -> Value | None:
    indices, axis = op.values(1), axis_of(op.option("axis"), len(op.dims()))
    if len(indices) != 1 or not is_fixed(indices) or op.option("batch_dims"):
        return None
    return _shaped(
        op, build, _joined(build, _rows(build, op.operand(0), axis, indices[0], indices[0] + 1), axis)
    )


def _slice(op: NodeContext, build: Builder) -> Value | None:
    sizes, bounds = op.dims(), zip(op.values(1), op.values(2), op.dims(), strict=True)
    picks = [(begin, size if length == -1 else begin + length) for begin, length, size in bounds]
    cut = [axis for axis, pick in enumerate(picks) if pick != (0, sizes[axis])]
    if len(cut) != 1 or not is_fixed(picks[cut[0]]):
        return None
    return _from_parts(op, build, cut[0], *signature_of(picks[cut[0]]))


def _strided_slice(op: NodeContext, build: Builder) -> Value | None:
    ranges = strided_slice(op)[0]
    cut = [axis for axis, size in enumerate(op.shape()) if ranges[axis] != range(size)]
    if len(cut) != 1 or ranges[cut[0]].step != 1:
        return None
    return _shaped(op, build, _from_parts(op, build, cut[0], ranges[cut[0]].start, ranges[cut[0]].stop))


def _from_parts(op: NodeContext, build: Builder, axis: int, start: int, stop: int) -> Value | None:
    source = op.operand(0)
    if source.is_static and len(_parts(source, axis)) == 1:
        return None
    return _joined(build, _rows(build, source, axis, start, stop), axis)


def _update(op: NodeContext, build: Builder) -> Value | None:
    whole, part = op.operand(0), op.operand(1)
    sizes, lengths = signature_of(op.dims(0)), signature_of(op.dims(1))
    cut = [axis for axis in range(whole.rank) if sizes[axis] != lengths[axis]]
    same = [op.dims(0)[axis] == op.dims(1)[axis] for axis in range(whole.rank) if axis not in cut]
    if len(cut) > 1 or not all(same):
        return None
    if not cut:
        return part
    (axis,) = cut
    size, length = _size(whole, axis), _size(part, axis)
    start = min(max(op.values(2)[axis], 0), size - length)
    before, after = _rows(build, whole, axis, 0, start), _rows(build, whole, axis, start + length, size)
    return _joined(
        build, list(filter(None, [_joined(build, before, axis), part, _joined(build, after, axis)])), axis
    )


def _as_reshape(op: NodeContext, build: Builder) -> Value | None:
    return _shaped(op, build, op.operand(0))


def _reshape(op: NodeContext, build: Builder) -> Value | None:
    producer = op.operand(0).producer
    return _as_reshape(op, build) if producer and producer.op == "RESHAPE" else None


_RULES = {
    "CONCATENATION": _concatenation,
    "DYNAMIC_UPDATE_SLICE": _update,
    "EXPAND_DIMS": _as_reshape,
    "GATHER": _gather,
    "RESHAPE": _reshape,
    "SLICE": _slice,
    "SQUEEZE": _as_reshape,
    "STRIDED_SLICE": _strided_slice,
}
