"""Sums of products that stall in float16. They go wrong within a node, so rounding tensors misses them.

The GPU adds one product after another. Near 8,192 float16 has steps of 8, so adding 3.3 changes nothing.
"""

from math import prod
from typing import Any

import numpy as np

from tflite_partition.graph.model import OPTIONAL, Node, Subgraph
from tflite_partition.graph.schema import DType, Op
from tflite_partition.verification.difference import distance

_LEAST_TERMS = 1024
_MOST_ROWS, _MOST_CHANNELS = 4, 16


def has_long_sum(node: Node, subgraph: Subgraph) -> bool:
    if node.op not in (Op.CONV_2D, Op.FULLY_CONNECTED) or OPTIONAL in node.inputs[:2] or len(node.inputs) < 2:
        return False
    source, weights = (subgraph.tensors[tensor] for tensor in node.inputs[:2])
    is_float = source.type == weights.type == DType.FLOAT32
    return is_float and weights.rank >= 2 and prod(weights.shape[1:]) >= _LEAST_TERMS


def accumulation_error(source: Any, weights: Any) -> float:
    """On a sample of rows and channels, as a share of the largest sum.

    A window is taken as consecutive pixels, which are as alike as its own.
    """
    terms = weights[0].size
    if source.size < terms:
        return 0
    rows = source.ravel()[: source.size // terms * terms].reshape(-1, terms)
    rows = rows[np.linspace(0, len(rows) - 1, _MOST_ROWS).astype(int)]
    filters = weights.reshape(len(weights), terms)[
        np.linspace(0, len(weights) - 1, _MOST_CHANNELS).astype(int)
    ]
    products = rows[:, None] * filters[None]
    with np.errstate(all="ignore"):
        stalled = np.add.accumulate(products.astype(np.float16), axis=-1, dtype=np.float16)[..., -1]
    return distance(products.sum(-1, dtype=float), stalled)
