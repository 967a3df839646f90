"""Cases on each side of XNNPACK's rules, in `sweep.notation`."""

from typing import Any

from ai_edge_litert import schema_py_generated as schema

from tests.support.sweep.edges import xnnpack_graphs, xnnpack_nodes
from tests.support.sweep.notation import build

# The runtime stops at an unknown op, after XNNPACK has chosen its nodes. That gives an answer for nodes that
# the kernels would refuse to prepare.
_UNPREPARED = "Unknown ->; "


def texts() -> list[str]:
    lines = (*xnnpack_nodes.lines(), *xnnpack_graphs.lines())
    return [*(_UNPREPARED + line for line in lines), *xnnpack_graphs.after_another_delegate()]


def edited(line: str) -> Any:
    """The model as the schema's objects, for further changes."""
    return schema.ModelT.InitFromPackedBuf(build(line))
