"""The child process of a `Runner`: it loads a model on a real back end, and invokes it."""

import faulthandler
import os
import pickle
import sys
from collections.abc import Callable, Sequence
from importlib import import_module
from importlib.util import find_spec
from math import prod
from time import perf_counter
from typing import Any

import numpy as np

from tflite_partition.format.load.sources import load_one
from tflite_partition.graph.schema import Op
from tflite_partition.verification.job import FLEX_ADVICE, INSTALL_ADVICE, Call
from tflite_partition.verification.runner import STARTED, Backend, Invoke, RunResult
from tflite_partition.verification.runtime import (
    RUNTIME_ERRORS,
    Interpreters,
    Runtime,
    find_runtime,
    first_line,
)

_Invoker = Callable[[Invoke], list[Any]]
_GPU_TYPES = frozenset({"float32", "float16", "int64", "int32", "int8", "uint8", "bool"})
_MICRO_ARENA = 1 << 30  # pages that Micro never touches cost nothing


class _Unable(Exception):
    """This computer, or the runtime's Python API, cannot run it."""


def main() -> None:
    with open(os.dup(1), "wb") as answers:
        os.dup2(2, 1)  # the runtime prints too
        while sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
            backend, on_tensorflow, path, invokes, seconds = pickle.load(sys.stdin.buffer)
            print(STARTED, file=sys.stderr, flush=True)
            faulthandler.dump_traceback_later(seconds, exit=True)
            result = _run(backend, on_tensorflow, path, invokes)
            faulthandler.cancel_dump_traceback_later()
            pickle.dump(result, answers, protocol=4)
            answers.flush()
            del invokes, result


def _run(backend: Backend, on_tensorflow: bool, path: str, invokes: Sequence[Invoke]) -> RunResult:
    name = ""
    try:
        if backend is Backend.MICRO:
            name, invoke = "TFLite Micro", _micro(path)
        elif backend in (Backend.GPU_FLOAT16, Backend.GPU_FLOAT32):
            invoke = _gpu(path, backend is Backend.GPU_FLOAT32)
        elif runtime := find_runtime(on_tensorflow):
            name, invoke = runtime.name, _interpreter(runtime, path, backend is Backend.XNNPACK)
        else:
            raise _Unable(FLEX_ADVICE if on_tensorflow else f"no runtime is installed; {INSTALL_ADVICE}")
        start = perf_counter()
        outputs = [invoke(each) for each in invokes]
        return RunResult(outputs, seconds=perf_counter() - start, runtime=name)
    except (_Unable, ImportError, MemoryError) as error:
        return RunResult(error=first_line(error), is_unable=True, runtime=name)
    except RUNTIME_ERRORS as error:
        return RunResult(error=first_line(error), runtime=name)


def _interpreter(runtime: Runtime, path: str, xnnpack: bool) -> _Invoker:
    interpreters = Interpreters(runtime, xnnpack)

    def invoke(asked: Invoke) -> list[Any]:
        entry = asked.entry
        inputs, outputs = (
            tuple((f"{side}{place}", tensor) for place, tensor in enumerate(tensors))
            for side, tensors in (("in", entry.inputs), ("out", entry.outputs))
        )
        values = {wire: value for (wire, _), value in zip(inputs, asked.inputs, strict=True)}
        return [
            np.array(each)
            for each in interpreters.run(Call(path, entry.subgraph, inputs, outputs), values).values()
        ]

    return invoke


def _gpu(path: str, in_float32: bool) -> _Invoker:
    """As an app that lets the CPU take what the GPU refuses."""
    api = import_module("ai_edge_litert.compiled_model")
    accelerators = api.HardwareAccelerator.GPU | api.HardwareAccelerator.CPU
    options = api.Options(accelerators, gpu_options=api.GpuOptions(enforce_f32=in_float32))
    model = api.CompiledModel.from_file(path, options=options)

    def invoke(asked: Invoke) -> list[Any]:
        entry = asked.entry
        types = {value.dtype.name for value in asked.inputs} | {type for _, type in asked.like}
        if others := types - _GPU_TYPES:
            raise _Unable(f"LiteRT's Python API cannot pass {min(others)} tensors to the GPU")
        index = 0 if entry.key is None else model.get_signature_index(entry.key)
        # Buffers come in the order of the signature's names.
        signature = model.get_signature_by_index(index)
        sources, results = (
            range(len(tensors)) if entry.key is None else [names.get(name, -1) for name in signature[side]]
            for side, tensors, names in (
                ("inputs", entry.inputs, entry.input_names),
                ("outputs", entry.outputs, entry.output_names),
            )
        )
        if set(sources) != set(range(len(entry.inputs))) or set(results) != set(range(len(entry.outputs))):
            raise _Unable("its signature does not name each input and output of its subgraph")
        inputs, outputs = model.create_input_buffers(index), model.create_output_buffers(index)
        for place, buffer in zip(sources, inputs, strict=True):
            buffer.write(asked.inputs[place])
        model.run_by_index(index, inputs, outputs)
        buffers = dict(zip(results, outputs, strict=True))
        return [
            buffers[at].read(prod(shape), np.dtype(type)).reshape(shape)
            for at, (shape, type) in enumerate(asked.like)
        ]

    return invoke


def _micro(path: str) -> _Invoker:
    if not find_spec("tflite_micro"):
        raise _Unable("TFLite Micro is not installed; run pip install tflite-micro")
    # Its public module imports TensorFlow, only to count the variables.
    api, model = import_module("tflite_micro.python.tflite_micro._runtime"), load_one(path)
    handles = (node for graph in model.subgraphs for node in graph.nodes if node.op == Op.VAR_HANDLE)
    variables = len({node.option("shared_name") for node in handles})
    recording = api.PythonInterpreterConfig.kAllocationRecording
    interpreter = api.InterpreterWrapper(bytes(model.data), [], _MICRO_ARENA, variables, recording, 0)

    def invoke(asked: Invoke) -> list[Any]:
        if asked.entry.subgraph:
            raise _Unable("TFLite Micro runs only the main subgraph")
        for place, value in enumerate(asked.inputs):
            interpreter.SetInputTensor(value, place)
        if interpreter.Invoke() not in (None, 0):
            raise RuntimeError("a kernel fails in Invoke")
        return [np.array(interpreter.GetOutputTensor(place)) for place in range(len(asked.entry.outputs))]

    return invoke
