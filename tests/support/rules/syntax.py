"""A line of `sweep.notation` taken apart, so that it can be changed and written again."""

from dataclasses import dataclass, field

from tests.support.sweep.notation import TENSOR


@dataclass(eq=False)
class TensorWord:
    type: str  # f32
    shape: list[int]
    quantization: str = ""  # q, q0 or b
    storage: str = ""  # =, =2,3, ~ or v
    edits: dict[str, str] = field(default_factory=dict)

    def __str__(self) -> str:
        return f"{self.type}[{','.join(map(str, self.shape))}]{self.quantization}{self.storage}"


@dataclass
class NodeWords:
    op: str
    version: str  # v2, or empty
    inputs: list[TensorWord | str]  # a string is `-` or refers to an earlier tensor
    outputs: list[TensorWord]
    options: dict[str, str]

    @property
    def tensors(self) -> list[TensorWord]:
        return [each for each in (*self.inputs, *self.outputs) if isinstance(each, TensorWord)]

    def __str__(self) -> str:
        options = map("=".join, self.options.items())
        words = (self.op, self.version, *self.inputs, "->", *self.outputs, *options)
        return " ".join(str(word) for word in words if word)


class Line:
    def __init__(self, text: str) -> None:
        nodes, *edits = text.split("|")
        self.nodes = [_node(each) for each in nodes.split(";")]
        self.flags: list[str] = []  # the edits that name no tensor
        tensors = self.numbered()
        for target, *settings in map(str.split, edits):
            if target.isdigit():
                tensors[int(target)].edits.update(setting.split("=") for setting in settings)
            else:
                self.flags.append(target)

    def numbered(self) -> dict[int, TensorWord]:
        """By index in the model, where blockwise scales come just before their weights."""
        tensors, index = {}, -1
        for tensor in (tensor for node in self.nodes for tensor in node.tensors):
            index += 2 if tensor.quantization == "b" else 1
            tensors[index] = tensor
        return tensors

    def __str__(self) -> str:
        edits = [
            " ".join([str(index), *map("=".join, tensor.edits.items())])
            for index, tensor in self.numbered().items()
            if tensor.edits
        ]
        return " | ".join(["; ".join(map(str, self.nodes)), *edits, *self.flags])


def _node(text: str) -> NodeWords:
    (op, *before), after = (side.split() for side in text.split("->"))
    version = before.pop(0) if before and before[0].startswith("v") else ""
    outputs = [tensor for word in after if (tensor := _tensor(word))]
    options = dict(word.split("=", 1) for word in after[len(outputs) :])
    return NodeWords(op, version, [_tensor(word) or word for word in before], outputs, options)


def _tensor(word: str) -> TensorWord | None:
    if found := TENSOR.fullmatch(word):
        family, bits, sizes, quantization, storage = found.groups("")
        return TensorWord(family + bits, [int(n) for n in sizes.split(",") if n], quantization, storage)
    return None
