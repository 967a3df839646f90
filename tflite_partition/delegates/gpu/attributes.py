"""The FlexBuffer map that a composite or a custom op carries."""

from collections.abc import Mapping
from typing import Any

from tflite_partition.delegates.evidence import Found
from tflite_partition.delegates.rule import Rule
from tflite_partition.delegates.scope import Scope
from tflite_partition.errors import ModelError
from tflite_partition.graph import flexbuffer
from tflite_partition.graph.model import Node
from tflite_partition.graph.schema import Op


def attributes(node: Node) -> Mapping[str, Any]:
    """Empty where the node has none that can be read."""
    data = node.custom_options if node.op == Op.CUSTOM else node.options.get("composite_attributes")
    try:
        decoded = flexbuffer.loads(bytes(data or b""))
    except ModelError:
        return {}
    return decoded if isinstance(decoded, dict) else {}


def needs(*names: str) -> Rule:
    def check(node: Node, _: Scope) -> Found:
        present = attributes(node)
        return next((f"{name} is missing" for name in names if present.get(name) is None), None)

    return Rule("attribute-missing", "The op has each attribute that its GPU kernel reads.", check)
