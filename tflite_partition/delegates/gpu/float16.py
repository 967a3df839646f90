"""Float16 weights. A GPU reads them itself, past the DEQUANTIZE that widens them for the CPU."""

from tflite_partition.delegates.rule import finding

LEFT_ON_CPU = finding(
    "float16-weights",
    "A DEQUANTIZE of float16 weights is taken only with the whole subgraph; the GPU reads them directly.",
    "other nodes are off the GPU",
)
