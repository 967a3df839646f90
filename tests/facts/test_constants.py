from tflite_partition.facts.constants import Constants
from tflite_partition.graph.model import Node, Tensor

STORED, EXTERNAL, INPUT = 0, 1, 2
TENSORS = [Tensor(i, "FLOAT32", (2,), i == STORED, False, 0, int(i == EXTERNAL), None) for i in range(10)]
NODES = [
    Node(index, op, op, 1, inputs, (index + 3,), None)
    for index, (op, inputs) in enumerate(
        [
            ("DENSIFY", (STORED,)),
            ("DEQUANTIZE", (3,)),
            ("DEQUANTIZE", (INPUT,)),
            ("SHAPE", (INPUT,)),
            ("ADD", (6, EXTERNAL)),
            ("ADD", (4, STORED)),
            ("RANDOM_UNIFORM", (STORED,)),
        ]
    )
]


def test_each_sense_of_constant():
    constants = Constants(TENSORS, NODES)
    assert constants.stored == {STORED, EXTERNAL}
    assert constants.unpacked == {3: NODES[0], 4: NODES[1]}
    assert constants.weights[4] == TENSORS[STORED]
    assert constants.foldable == {6: NODES[3], 7: NODES[4]}


def test_what_is_overwritten_is_not_constant():
    constants = Constants(TENSORS, NODES, overwritten={3, 6})
    assert not constants.unpacked
    assert not constants.foldable
