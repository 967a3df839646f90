"""Random small models of one op each. Their inputs and outputs are rows, so any odd rank is inside."""

import random
from math import prod

import numpy as np

from tests.support.fixing import make_model, random_inputs, scaled, tensor

MOVABLE = ("FLOAT32", "FLOAT32", "INT8", "UINT8", "INT32")
SAMPLES = {}


def sample(*ops):
    def register(function):
        for op in ops:
            SAMPLES.setdefault(op, []).append(function)
        return function

    return register


class Sample(random.Random):
    """`data` is the model, and `inputs` are valid for it. `alone` leaves out the op's longer patterns."""

    def __new__(cls, *_, **__):
        return super().__new__(cls)

    def __init__(self, op, seed, types=MOVABLE, batch=1, alone=False):
        super().__init__(f"{op} {seed}")
        self.op, self.type, self.batch = op, self.choice(types), batch
        self.scale = scaled(0.05, 7) if self.type in ("INT8", "UINT8") else None
        self._inputs, self._fed, self._numbers = [], {}, np.random.default_rng(seed)
        body = self.choice(SAMPLES[op][: 1 if alone else None])(self)

        def between_rows(build, *rows):
            self.build = build
            results = body(
                *(build.reshape(row, shape) for row, (_, shape) in zip(rows, self._inputs, strict=True))
            )
            results = results if isinstance(results, list) else [results]
            return [build.op("RESHAPE", each, self._rows(each.shape)) for each in results]

        self._body = body
        self.data = make_model(between_rows, *(row for row, _ in self._inputs))
        self.inputs = [self._fed.get(at, each) for at, each in enumerate(random_inputs(self.data, seed))]

    def resizable(self):
        """The same op straight on inputs whose first size can change, and two sets of inputs for it."""

        def bare(build, *inputs):
            self.build = build
            return self._body(*inputs)

        first, values, feeds = self._inputs[0][1][:1], [], []
        for (row, shape), fed in zip(self._inputs, self.inputs, strict=True):
            grows = bool(first) and shape[:1] == first
            values.append(tensor(shape, row.type, row.quantization))
            values[-1].signature = (-1, *shape[1:]) if grows else tuple(shape)
            fed = fed.reshape(shape)
            feeds.append((fed, np.concatenate([fed, fed[::-1]]) if grows else fed))
        return make_model(bare, *values), list(zip(*feeds, strict=True))

    def _rows(self, shape):
        return (self.batch, prod(shape) // self.batch) if prod(shape) % self.batch == 0 else (1, prod(shape))

    def shape(self, low=1, high=6, sizes=(1, 2, 2, 3, 5)):
        shape = [self.choice(sizes) for _ in range(self.randint(low, high))]
        return [size * self.batch for size in shape[:1]] + shape[1:]

    def takes(self, shape, type=None):
        self._inputs.append(
            (tensor(self._rows(shape), type or self.type, None if type else self.scale), shape)
        )
        return shape

    def takes_indices(self, shape, limits, low=0):
        self._fed[len(self._inputs)] = self.indices(shape, limits, low).reshape(self._rows(shape))
        self.takes(shape, "INT32")

    def floats(self):
        self.type, self.scale = "FLOAT32", None

    def indices(self, shape, limits, low=0):
        return np.asarray(self._numbers.integers(low, limits, shape))

    def weights(self, shape):
        if self.type != "FLOAT32":
            return self.build.constant(self.indices(shape, 100), self.type, self.scale)
        numbers = self._numbers.uniform(-2, 2, shape)
        if self.op == "GATHER" and self.random() < 0.3:
            return self.build.op("DEQUANTIZE", self.build.constant(numbers * 50, "INT8", scaled(0.02, 3)))
        if self.random() < 0.3:
            return self.build.op("DEQUANTIZE", self.build.constant(numbers, "FLOAT16"))
        return self.build.constant(numbers)

    def parameter(self, values):
        return self.build.constant(values, self.choice(["INT32", "INT32", "INT64"]))

    def axis(self, rank):
        return self.randrange(-rank, rank)

    def broadcastable(self, shape, least=0):
        return [self.choice([1, size]) for size in shape][self.randint(0, len(shape) - least) :]


@sample("ABS", "LOGISTIC", "SOFTMAX")
def unary(s):
    s.floats()
    s.takes(s.shape(int(s.op == "SOFTMAX"), 7))
    return lambda x: s.build.op(s.op, x, **({"beta": 1.0} if s.op == "SOFTMAX" else {}))


@sample("ADD", "MUL", "SUB", "MAXIMUM")
def binary(s):
    if s.op == "MAXIMUM":
        s.floats()
    shape = s.shape(1, 5)
    s.takes(s.choice([shape, [s.choice([1, size]) for size in shape]]))
    other, step = s.broadcastable(shape), s.choice([1, -1])
    if s.random() < 0.5:
        s.takes(other)
    options = {} if s.op == "MAXIMUM" else {"fused_activation_function": s.choice(["NONE", "RELU"])}
    return lambda x, y=None: s.build.op(s.op, *[x, y or s.weights(other)][::step], like=x, **options)


@sample("ADD_N")
def add_n(s):
    s.floats()
    shape = s.takes(s.shape(0, 6))
    return lambda x: s.build.op(s.op, x, s.weights(shape))


@sample("SELECT", "SELECT_V2")
def select(s):
    s.floats()
    shape = s.takes(s.shape(2, 5))
    s.takes(shape if s.op == "SELECT" else s.broadcastable(shape))
    s.takes(s.choice([shape, shape[:1]]) if s.op == "SELECT" else s.broadcastable(shape), "BOOL")
    return lambda x, y, condition: s.build.op(s.op, condition, x, y)


@sample("SUM", "MEAN", "REDUCE_MAX")
def reduction(s):
    rank = len(s.takes(s.shape(1, 7)))
    axes = [axis - s.choice([0, rank]) for axis in s.sample(range(rank), s.randint(1, rank))]
    return lambda x: s.build.op(s.op, x, axes, keep_dims=s.random() < 0.5, like=x)


@sample("ARG_MAX", "CUMSUM", "TOPK_V2")
def along_axis(s):
    s.floats()
    shape = s.takes(s.shape())
    if s.op == "TOPK_V2":
        return lambda x: s.build.ops(s.op, x, s.randint(1, shape[-1]), like=2)
    if s.op == "CUMSUM":
        return lambda x: s.build.op(s.op, x, s.axis(x.rank))
    return lambda x: s.build.op(s.op, x, s.parameter(s.axis(x.rank)), output_type="INT32")


@sample("FULLY_CONNECTED")
def fully_connected(s):
    s.floats()
    depth, keeps = s.takes(s.shape(2, 7))[-1], s.random() < 0.7
    return lambda x: s.build.op(s.op, x, s.weights([3, depth]), s.weights([3]), keep_num_dims=keeps)


@sample("BATCH_MATMUL")
def batch_matmul(s):
    s.floats()
    batch, adj_x, adj_y = s.shape(1, 3, (1, 2, 3)), s.random() < 0.3, s.random() < 0.5
    s.takes(s.choice([batch, s.broadcastable(batch)]) + ([3, 2] if adj_x else [2, 3]))
    other = s.choice([batch, s.broadcastable(batch)]) + ([4, 3] if adj_y else [3, 4])
    if s.random() < 0.7:
        s.takes(other)
    return lambda x, y=None: s.build.op(s.op, x, y or s.weights(other), adj_x=adj_x, adj_y=adj_y)


@sample("TRANSPOSE")
def transpose(s):
    rank = len(s.takes(s.shape(1, 6, (1, 2, 2, 3))))
    return lambda x: s.build.op(s.op, x, s.sample(range(rank), rank))


@sample("RESHAPE", "SQUEEZE", "EXPAND_DIMS")
def reshape(s):
    s.takes(s.shape())
    if s.op == "SQUEEZE":
        return lambda x: s.build.op(s.op, x)
    return lambda x: s.build.op(s.op, x, [-1] if s.op == "RESHAPE" else s.axis(x.rank + 1))


@sample("SLICE")
def plain_slice(s):
    shape = s.takes(s.shape(1, 5))
    begin = [s.choice([0, s.randrange(size)]) for size in shape]
    counts = [s.choice([-1, s.randint(1, size - at)]) for size, at in zip(shape, begin, strict=True)]
    type = s.choice(["INT32", "INT64"])
    return lambda x: s.build.op(s.op, x, s.build.constant(begin, type), s.build.constant(counts, type))


@sample("SLICE")
def moving_slice(s):
    shape = s.takes(s.shape(1, 4))
    counts = [s.choice([size, s.randint(1, size)]) for size in shape]
    s.takes_indices([len(shape)], np.subtract(shape, counts) + 1)
    return lambda x, begin: s.build.op(s.op, x, begin, counts, shape=counts)


@sample("STRIDED_SLICE")
def strided_slice(s):
    shape = s.takes(s.shape(1, 5, (1, 2, 5, 7)))
    items = []
    for size in shape:
        pick = slice(0, 0)
        while not range(size)[pick]:
            bounds = (s.choice([None, s.randint(-size - 2, size + 2)]) for _ in range(2))
            pick = slice(*bounds, s.choice([1, 1, 1, 2, 3, -1, -2]))
        items.append(s.choice([pick, pick, s.axis(size), slice(None, None, 1)]))
    if s.random() < 0.3:
        at = s.randrange(len(items))
        items[at : at + s.randint(1, 2)] = [Ellipsis]
    elif s.random() < 0.3:
        items = items[: s.randint(1, len(items))]
    if len(shape) < 5 and s.random() < 0.3:
        items.insert(s.randint(0, len(items)), None)
    tests = {
        "begin_mask": lambda item: isinstance(item, slice) and item.start is None,
        "end_mask": lambda item: isinstance(item, slice) and item.stop is None,
        "ellipsis_mask": lambda item: item is Ellipsis,
        "new_axis_mask": lambda item: item is None,
        "shrink_axis_mask": lambda item: isinstance(item, int),
    }
    masks = {name: sum(test(item) << at for at, item in enumerate(items)) for name, test in tests.items()}
    picks = [
        slice(i, i + 1, 1) if isinstance(i, int) else i if isinstance(i, slice) else slice(0, 0, 1)
        for i in items
    ]
    bounds = ([getattr(pick, part) or 0 for pick in picks] for part in ("start", "stop", "step"))
    return lambda x: s.build.op(s.op, x, *bounds, **masks)


@sample("REVERSE_V2")
def reverse(s):
    s.takes(s.shape(1, 6, (1, 2, 3, 3, 20)))
    return lambda x: s.build.op(s.op, x, [s.axis(x.rank)])


@sample("CONCATENATION")
def concatenation(s):
    shape = s.shape()
    axis = s.axis(len(shape))
    for _ in range(s.choice([1, 2, 3, 7, 18])):
        shape[axis] = s.randint(1, 3) * s.batch
        s.takes(list(shape))
    scale = scaled(0.08, 20) if s.type == "UINT8" else None
    return lambda *parts: s.build.op(s.op, *parts, axis=axis, quantization=scale)


@sample("PACK")
def pack(s):
    shape = s.shape(0, 5)
    for _ in range(s.randint(1, 6)):
        s.takes(shape)
    return lambda *parts: s.build.op(s.op, *parts, values_count=len(parts), axis=s.axis(len(shape) + 1))


@sample("UNPACK", "SPLIT", "SPLIT_V")
def split(s):
    shape = s.takes(s.shape(1, 5))
    count = shape[axis := s.axis(len(shape))]
    if s.op == "UNPACK":
        return lambda x: s.build.ops(s.op, x, like=count, num=count, axis=axis)
    if s.op == "SPLIT":
        return lambda x: s.build.ops(s.op, axis, x, like=count, num_splits=count)
    parts = [1, -1] if count > 1 else [1]
    return lambda x: s.build.ops(s.op, x, parts, axis, like=len(parts), num_splits=len(parts))


@sample("TILE", "BROADCAST_TO")
def broadcast(s):
    shape = s.shape(1, 5, (1, 2, 3, 7))
    small = [s.choice([1, size]) for size in shape] if s.op == "TILE" else s.broadcastable(shape)
    s.takes(small)
    given = np.floor_divide(shape, small) if s.op == "TILE" else shape
    if s.random() < 0.5:
        return lambda x: s.build.op(s.op, x, s.parameter(given))
    s.takes(s.choice([shape, s.broadcastable(shape)]))

    def body(x, y):
        whole = s.build.op(s.op, x, s.parameter(given))
        return s.build.sub(s.build.add(y, whole, like=x), whole, like=x)

    return body


@sample("TILE")
def tile(s):
    counts = [s.choice([1, 1, 2, 3, 5]) for _ in s.takes(s.shape(1, 6, (1, 2, 3)))]
    return lambda x: s.build.op(s.op, x, s.parameter(counts))


@sample("TILE", "BROADCAST_TO")
def upsampling(s):
    batch, height, width, depth = s.takes(s.shape(4, 4, (2, 3, 5)))
    rows, columns = s.randint(2, 3), s.randint(2, 7)

    def at_once(x):
        x = s.build.op("RESHAPE", s.build.add(x, x, like=x), [batch, height, 1, width, 1, depth])
        return s.build.op(s.op, x, [batch, height, rows, width, columns, depth])

    def in_turn(x):
        x = s.build.op("RESHAPE", s.build.add(x, x, like=x), [batch, height, 1, width, depth])
        x = s.build.op(
            "RESHAPE", s.build.op(s.op, x, [1, 1, rows, 1, 1]), [batch, height * rows, width, depth]
        )
        x = s.build.op("RESHAPE", x, [batch, height * rows, width, 1, depth])
        return s.build.op(s.op, x, [1, 1, 1, columns, 1])

    return in_turn if s.op == "TILE" else at_once


@sample("FILL")
def fill(s):
    s.takes([], "FLOAT32")
    shape = s.shape()
    return lambda value: s.build.op(s.op, shape, value)


@sample("PAD", "PADV2", "MIRROR_PAD")
def pad(s):
    shape = s.takes(s.shape(1, 5))
    paddings = [[s.choice([0, s.randrange(size)]) for _ in range(2)] for size in shape]
    if s.op == "MIRROR_PAD":
        return lambda x: s.build.op(s.op, x, s.parameter(paddings), mode=s.choice(["REFLECT", "SYMMETRIC"]))
    values = [s.choice([0, 3, 7])] * (s.op == "PADV2")
    return lambda x: s.build.op(
        s.op, x, s.parameter(paddings), *(s.build.constant(v, s.type, s.scale) for v in values)
    )


@sample("GATHER")
def gather(s):
    shape = s.takes(s.shape(1, 5))
    axis = s.randrange(len(shape))
    batch_dims = s.choice([0, s.randint(0, axis)])
    wanted = shape[:batch_dims] + s.shape(0, 2)
    if s.random() < 0.5:
        s.takes_indices(wanted, shape[axis])
    options = {"axis": axis - s.choice([0, len(shape)]), "batch_dims": batch_dims}
    return lambda x, at=None: s.build.op(
        s.op, x, at or s.parameter(s.indices(wanted, shape[axis])), **options
    )


@sample("GATHER")
def windows(s):
    count, step, length = s.randint(1, 30), s.randint(0, 3), s.randint(1, 5)
    s.takes([2, count * step + length + s.randint(0, 2), 3])
    return lambda x: s.build.op(
        s.op, x, s.parameter(np.arange(count)[:, None] * step + np.arange(length)), axis=1
    )


@sample("TILE")
def tile_of_finite_floats(s):
    s.type, s.scale = "INT8", scaled(0.05, 7)
    s.takes([2, 1, 3])
    return lambda x: s.build.op(s.op, s.build.op("DEQUANTIZE", x), [1, 6, 1])


@sample("GATHER", "EMBEDDING_LOOKUP")
def lookup(s):
    table = [s.choice([3, 50]), *s.shape(1, 2)]
    s.takes_indices(s.shape(0, 3) if s.op == "GATHER" else s.shape(1, 1), table[0])
    is_bounded = s.random() < 0.5

    def body(at):
        at = s.build.binary("FLOOR_MOD", at, table[0]) if is_bounded else at
        return s.build.op(s.op, *[s.weights(table), at][:: 1 if s.op == "GATHER" else -1])

    return body


@sample("GATHER_ND")
def gather_nd(s):
    shape = s.takes(s.shape(1, 5))
    limits = shape[: s.randint(1, len(shape))]
    wanted = [*s.shape(0, 3), len(limits)]
    if s.random() < 0.3:
        for limit in limits:
            s.takes_indices(wanted[:-1], limit)
        return lambda x, *at: s.build.op(s.op, x, s.build.op("PACK", *at, values_count=len(at), axis=-1))
    if s.random() < 0.5:
        s.takes_indices(wanted, limits)
    return lambda x, at=None: s.build.op(s.op, x, at or s.parameter(s.indices(wanted, limits)))


@sample("ONE_HOT")
def one_hot(s):
    depth, shape = s.randint(1, 9), s.shape(0, 4)
    s.takes_indices(shape, depth + 2, -1)
    values = s.choice([(1, 0), (0.3, -2)])
    return lambda at: s.build.op(
        s.op, at, depth, *map(s.build.constant, values), axis=s.randint(-1, len(shape))
    )


@sample("SCATTER_ND")
def scatter(s):
    outer, inner = s.shape(1, 2), s.shape(0, 2)
    places = s.sample(list(np.ndindex(*outer)), s.randint(1, prod(outer)))
    s.takes([len(places), *inner])
    return lambda x: s.build.op(s.op, places, x, outer + inner, like=x)


@sample("DYNAMIC_UPDATE_SLICE")
def update_slice(s):
    if s.type == "UINT8":
        s.floats()
    shape, is_computed = s.takes(s.shape(1, 5, (2, 3, 5))), s.random() < 0.5
    axes = s.sample(range(len(shape)), 1 if is_computed else s.randint(0, len(shape)))
    s.takes([s.randrange(1, size) if axis in axes else size for axis, size in enumerate(shape)])
    if is_computed:
        s.takes_indices([len(shape)], 6, -1)
    return lambda x, update, at=None: s.build.op(s.op, x, update, at or s.parameter(s.indices(x.rank, 6, -1)))


@sample("RESIZE_NEAREST_NEIGHBOR")
def resize(s):
    if s.type == "INT32":
        s.floats()
    _, *image, _ = s.takes(s.shape(4, 4, (1, 2, 3, 6, 7)))
    size = [s.choice([each, 2 * each, 3 * each, s.randint(1, 24)]) for each in image]
    mode = s.choice([{}, {"align_corners": True}, {"half_pixel_centers": True}])
    return lambda x: s.build.op(s.op, x, size, **mode)


@sample("RESIZE_BILINEAR")
def enlarge(s):
    if s.type == "INT32":
        s.floats()
    (_, *image, _), factor = s.takes(s.shape(4, 4, (2, 3))), s.choice([1, 16, 32])
    return lambda x: s.build.op(s.op, x, [(each - 1) * factor + 1 for each in image], align_corners=True)


@sample("DEPTH_TO_SPACE", "SPACE_TO_DEPTH")
def space_and_depth(s):
    block, shape = s.randint(1, 3), s.shape(4, 4)
    factors = [1, 1, 1, block * block] if s.op == "DEPTH_TO_SPACE" else [1, block, block, 1]
    s.takes(np.multiply(shape, factors).tolist())
    return lambda x: s.build.op(s.op, x, block_size=block)


@sample("SPACE_TO_BATCH_ND", "BATCH_TO_SPACE_ND")
def dilated_convolution(s):
    s.floats()
    shape = s.takes([s.randint(1, 2), *(s.randint(7, 12) for _ in range(s.randint(1, 2))), 2])
    blocks, kernel = ([s.randint(1, 3) for _ in shape[2:]] for _ in range(2))
    pads, crops = [], []
    for size, block, width in zip(shape[1:], blocks, kernel, strict=False):
        reach = (width - 1) * block
        before, after = s.choice([(reach // 2, reach - reach // 2), (0, 0), (reach, 0)])
        extra = -(size + before + after) % block
        pads.append([before, after + extra])
        crops.append([s.choice([0, 0, 1]) if before + after else 0, extra])
    unit = s.choice([1, 2])
    if len(blocks) == 1:
        kernel.insert(unit - 1, 1)

    def body(x):
        x = s.build.op("SPACE_TO_BATCH_ND", x, blocks, pads)
        if len(blocks) == 1:
            x = s.build.op("EXPAND_DIMS", x, unit)
        options = {"stride_h": 1, "stride_w": 1, "padding": s.choice(["VALID", "VALID", "SAME"])}
        if s.random() < 0.5:
            x = s.build.op("CONV_2D", x, s.weights([3, *kernel, 2]), s.weights([3]), **options)
        else:
            weights = s.weights([1, *kernel, 2]), s.weights([2])
            x = s.build.op("DEPTHWISE_CONV_2D", x, *weights, depth_multiplier=1, **options)
        x = s.build.op("SQUEEZE", x, squeeze_dims=[unit]) if len(blocks) == 1 else x
        return s.build.op("BATCH_TO_SPACE_ND", x, blocks, crops)

    return body


@sample(
    "CONCATENATION", "GATHER", "PACK", "RESHAPE", "REVERSE_V2", "SLICE", "STRIDED_SLICE", "TILE", "TRANSPOSE"
)
def converted(s):
    """Integers or booleans that come from floats, or become floats."""
    s.floats()
    source = s.choice(
        ["cast", "input"] if s.op in ("CONCATENATION", "PACK") else ["cast", "input", "comparison"]
    )
    s.takes([2 * s.batch, 3], "INT32" if source == "input" else "FLOAT32")
    parameters = {
        "GATHER": [[1, 0, 0]], "RESHAPE": [[-1]], "REVERSE_V2": [[0]], "SLICE": [[0, 1], [2, 2]],
        "STRIDED_SLICE": [[0, 0], [2, 3], [1, 2]], "TILE": [[1, 2]], "TRANSPOSE": [[1, 0]],
    }  # fmt: skip

    def body(x):
        x = s.build.binary("LESS", x, 0.5) if source == "comparison" else s.build.cast(x, "INT32")
        others = parameters.get(s.op) or [s.indices(x.shape, 9).tolist()]
        moved = s.build.op(s.op, x, *others, **({"values_count": 2} if s.op == "PACK" else {}))
        return s.build.cast(moved, "FLOAT32")

    return body
