"""Ops that read or change a shape, change a type, or make a tensor from a few numbers."""

from tflite_partition.draft.emitter import CannotBuild
from tflite_partition.draft.graph import Value
from tflite_partition.transforms.fixes.flex.lowering import HALF_TYPES, FlexBuilder, exact, rounded
from tflite_partition.transforms.fixes.flex.precision import to_float32
from tflite_partition.transforms.fixes.flex.sizes import fixed

_UNCASTABLE = frozenset({"COMPLEX128", "STRING", "UINT64", "RESOURCE", "VARIANT"})
HANDLE_TYPES = frozenset({"RESOURCE", "VARIANT"})


def open_shape(sizes: Value) -> list[int] | None:
    """What is known of a shape that the model computes."""
    return [-1] * sizes.shape[0] if sizes.is_static and sizes.rank == 1 else None


@exact(
    "Identity IdentityN Snapshot StopGradient PreventGradient DeepCopy PlaceholderWithDefault", any_type=True
)
def identity(b: FlexBuilder, *operands: Value) -> list[Value] | None:
    if any(each.type in HANDLE_TYPES and each in b.graph.outputs for each in b.node.results):
        return None  # no builtin copies a handle
    return list(operands)


@exact("Cast", any_type=True)
def cast(b: FlexBuilder, x: Value) -> Value:
    type = b.result.type
    if x.type != type and {x.type, type} & _UNCASTABLE:
        raise CannotBuild(f"the builtin CAST does not turn {x.type} into {type}")
    if b.attributes.get("Truncate") and x.type != type and type in (*HALF_TYPES, "FLOAT32") and x.is_float:
        raise CannotBuild("it truncates, and the builtin CAST rounds")
    if x.type != type and {x.type, type} & HALF_TYPES:  # the kernel has fewer pairs for these
        x = to_float32(b, x)
    return b.op("CAST", x, type=type) if type == "BFLOAT16" != x.type else b.cast(x, type)


@exact("Bitcast", any_type=True)
def bitcast(b: FlexBuilder, x: Value) -> Value:
    return b.op("BITCAST", x, type=b.result.type)


@exact("Shape ShapeN", any_type=True)
def shape(b: FlexBuilder, *operands: Value) -> list[Value]:
    return [b.op("SHAPE", x, out_type=b.result.type, shape=[-1]) for x in operands]


@exact("Size", any_type=True)
def size(b: FlexBuilder, x: Value) -> Value:
    if x.signature is not None:
        return b.cast(b.product(b.sizes(x)), b.result.type)
    return b.cast(b.item(b.shape_of(b.reshape(x, [-1])), 0), b.result.type)


@exact("Rank", any_type=True)
def rank(b: FlexBuilder, x: Value) -> Value:
    return b.op("RANK", x, shape=[])


@exact("Reshape", any_type=True)
def reshape(b: FlexBuilder, x: Value, sizes: Value) -> Value:
    sizes = b.int32(sizes)
    if sizes.array is not None:
        return b.reshape(x, sizes.array.ravel().tolist())
    sizes = sizes if sizes.signature and sizes.rank == 1 else b.reshape(sizes, [-1])
    return b.op("RESHAPE", x, sizes, shape=open_shape(sizes))


@exact("ExpandDims", any_type=True)
def expand_dims(b: FlexBuilder, x: Value, axis: Value) -> Value:
    return b.op("EXPAND_DIMS", x, b.int32(axis)) if axis.array is None else b.expanded(x, fixed(axis))


@exact("Squeeze", any_type=True)
def squeeze(b: FlexBuilder, x: Value) -> Value:
    axes = b.attributes.get("squeeze_dims") or []
    if x.is_static:
        b.assume_sizes(x)
        dropped = {range(x.rank)[axis] for axis in axes} or range(x.rank)
        return b.reshape(x, [n for axis, n in enumerate(x.shape) if n != 1 or axis not in dropped])
    squeezed = b.op("SQUEEZE", x, squeeze_dims=tuple(axes))
    if not axes:  # its rank depends on which sizes are 1
        squeezed.signature = None
    return squeezed


@exact("Fill")
def fill(b: FlexBuilder, sizes: Value, value: Value) -> Value:
    return b.op("FILL", b.int32(sizes), b.reshape(value, []), shape=open_shape(sizes))


@exact("Empty")
def empty(b: FlexBuilder, sizes: Value) -> Value:
    return b.op("FILL", sizes, b.constant(0, b.result.type), shape=open_shape(sizes))


@exact("BroadcastTo", any_type=True)
def broadcast_to(b: FlexBuilder, x: Value, sizes: Value) -> Value:
    if x.type == "STRING":
        raise CannotBuild("the builtin BROADCAST_TO has no kernel for STRING")
    return b.op("BROADCAST_TO", x, b.int32(sizes), shape=open_shape(sizes))


@exact("BroadcastArgs")
def broadcast_shapes(b: FlexBuilder, first: Value, second: Value) -> Value:
    return b.op("BROADCAST_ARGS", first, second, shape=[-1])


@rounded("Range")
def count(b: FlexBuilder, *bounds: Value) -> Value:
    start, limit, step = (b.reshape(each, []) for each in bounds)
    if not start.is_float:
        return b.op("RANGE", start, limit, step, shape=[-1])
    # The builtin adds the step again and again, so its error grows.
    steps = b.cast(b.sub(0, b.op("FLOOR", b.div(b.sub(start, limit), step))), "INT32")
    return b.add(b.mul(b.cast(b.count_to(steps), "FLOAT32"), step), start)


@rounded("LinSpace")
def evenly_spaced(b: FlexBuilder, start: Value, stop: Value, number: Value) -> Value:
    number = b.int32(number)
    step = b.div(b.sub(stop, start), b.cast(b.maximum(b.sub(number, 1), 1), "FLOAT32"))
    return b.add(b.mul(b.cast(b.count_to(number), "FLOAT32"), step), start)
