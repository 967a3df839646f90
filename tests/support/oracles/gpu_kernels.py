"""The real GPU kernels, over software Vulkan. A model can end the process: see `isolation`."""

import os
from collections.abc import Sequence
from math import prod
from typing import Any

from ai_edge_litert.compiled_model import CompiledModel
from ai_edge_litert.gpu_options import GpuOptions
from ai_edge_litert.hardware_accelerator import HardwareAccelerator
from ai_edge_litert.options import Options

from tests.support.oracles import ORACLES
from tflite_partition import load


def run_on_gpu(data: bytes, inputs: Sequence[Any]) -> list[Any]:
    """In float32. The model has no signatures, and the GPU has to take all of it."""
    os.environ.setdefault(
        "VK_ICD_FILENAMES", str(ORACLES / "vulkan/usr/lib/chromium/vk_swiftshader_icd.json")
    )
    options = Options(HardwareAccelerator.GPU, gpu_options=GpuOptions(enforce_f32=True))
    model, main = CompiledModel.from_buffer(data, options=options), load(data).subgraphs[0]
    sources, results = model.create_input_buffers(0), model.create_output_buffers(0)
    for buffer, values in zip(sources, inputs, strict=True):
        buffer.write(values)
    model.run_by_index(0, sources, results)
    outputs = [main.tensors[index] for index in main.outputs]
    return [
        buffer.read(prod(tensor.shape), tensor.type.lower()).reshape(tensor.shape)
        for buffer, tensor in zip(results, outputs, strict=True)
    ]
