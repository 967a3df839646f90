"""A WHILE over a batch of any size, for a builtin that takes one image at a time."""

from collections.abc import Callable, Sequence

from tflite_partition.draft.builder import Builder
from tflite_partition.draft.graph import DraftNode, Value
from tflite_partition.transforms.fixes.flex.lowering import FlexBuilder
from tflite_partition.transforms.fixes.flex.sizes import fixed

PerImage = Callable[..., Sequence[Value]]  # takes a builder, one image of each batch, and the settings


def for_each_image(
    b: FlexBuilder, compute: PerImage, batches: Sequence[Value], settings: Sequence[Value]
) -> list[Value]:
    """The results for one image have static shapes."""

    def at(build: FlexBuilder, image: Value, operands: Sequence[Value]) -> list[Value]:
        images = [build.gather(each, image) for each in operands[: len(batches)]]
        return [build.expanded(each, 0) for each in compute(build, *images, *operands[len(batches) :])]

    count = b.size(batches[0], 0)
    if fixed(count) == 1:
        return at(b, b.scalar(0), [*batches, *settings])

    body, (image, total, *operands) = _subgraph(b, "body", [b.scalar(0), count, *batches, *settings])
    rows = at(body, image, operands)
    blanks = [b.filled([count, *row.shape[1:]], b.constant(0, row.type)) for row in rows]
    so_far = [_like(each, f"{b.prefix}/body/result_{place}") for place, each in enumerate(blanks)]
    body.graph.inputs += so_far
    written = [
        body.op("DYNAMIC_UPDATE_SLICE", whole, row, body.vector([image, *[0] * (row.rank - 1)]))
        for whole, row in zip(so_far, rows, strict=True)
    ]
    body.graph.outputs = [body.add(image, 1), total, *operands, *written]

    inputs = [b.scalar(0), count, *batches, *settings, *blanks]
    condition, (image, total, *_) = _subgraph(b, "condition", inputs)
    condition.graph.outputs = [condition.op("LESS", image, total)]
    outputs = tuple(_like(each, f"{b.new_name('while')}:{place}") for place, each in enumerate(inputs))
    calls = (condition.graph, body.graph)
    b.insert(DraftNode("WHILE", tuple(inputs), outputs, {}, "WhileOptions", calls=calls))
    return list(outputs[-len(rows) :])


def _subgraph(b: FlexBuilder, name: str, like: Sequence[Value]) -> tuple[FlexBuilder, list[Value]]:
    graph = b.draft.add_graph(f"{b.prefix}/{name}")  # it is dropped if no node comes to call it
    inputs = [_like(each, f"{graph.name}/input_{place}") for place, each in enumerate(like)]
    graph.inputs = [*inputs]
    return FlexBuilder(b.node, Builder(b.draft, graph, None, graph.name)), inputs


def _like(x: Value, name: str) -> Value:
    return Value(x.type, x.shape, x.signature, name)
