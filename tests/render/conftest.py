import pytest

from tests.support.model_builder import ModelBuilder

HOSTILE = (
    '\x1b[31m\x07\n[bold red]x[/] </script><img src=x onerror="window.hit=1"><!--'
    ' | *a* [l](//x) \\" \u202e 模型'
)


@pytest.fixture
def hostile(tmp_path):
    """A model in which every name tries to be markup."""
    builder = ModelBuilder()
    graph = builder.main
    graph.name = HOSTILE
    value = graph.input([1], name=HOSTILE)
    for op in ("ABS", HOSTILE, "Flex" + HOSTILE, "ABS"):
        value = graph.apply(op, [value])
        graph.tensors[value].name = HOSTILE
    graph.outputs = [value]
    builder.signature(HOSTILE, graph)
    builder.signature("other", graph)
    path = tmp_path / "<b>[red]\x1b|&.tflite"
    path.write_bytes(builder.pack())
    return path


@pytest.fixture(scope="session")
def long_chain(tmp_path_factory):
    """6,000 nodes, ABS and NEG by turns."""
    builder = ModelBuilder()
    value = builder.main.input([1])
    for index in range(6000):
        value = builder.main.apply("NEG" if index % 2 else "ABS", [value])
    builder.main.outputs = [value]
    path = tmp_path_factory.mktemp("long") / "chain.tflite"
    path.write_bytes(builder.pack())
    return path
