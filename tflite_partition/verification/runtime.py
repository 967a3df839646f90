"""The real interpreter. A model can end the process, so only a child process imports this."""

from collections.abc import Mapping
from importlib import import_module
from importlib.util import find_spec
from time import process_time
from typing import Any, NamedTuple

import numpy as np

from tflite_partition.formatting import shorten
from tflite_partition.verification.inputs import Slot
from tflite_partition.verification.job import Call

Values = dict[str, Any]  # arrays by wire
RUNTIME_ERRORS = (RuntimeError, ValueError, MemoryError)


class Unreadable(np.ndarray[Any, Any]):
    """An empty tensor that the interpreter will not read. The next part of a chain still needs its shape."""


class Runtime(NamedTuple):
    name: str
    interpreter: Any
    resolvers: Any
    only_xnnpack: bool = False


def find_runtime(needs_flex: bool) -> Runtime | None:
    """LiteRT has no Flex delegate. TensorFlow's interpreter also serves where LiteRT is missing."""
    if not needs_flex and find_spec("ai_edge_litert"):
        litert = import_module("ai_edge_litert.interpreter")
        return Runtime("LiteRT", litert.Interpreter, litert.OpResolverType)
    if find_spec("tensorflow"):
        tf = import_module("tensorflow")
        return Runtime(
            f"TensorFlow {tf.__version__}", tf.lite.Interpreter, tf.lite.experimental.OpResolverType
        )
    return None


class Interpreters:
    """Those of the original, or of the result: one for each file. They keep their state from call to call."""

    def __init__(
        self, runtime: Runtime, xnnpack: bool, keep_inner_tensors: bool = False, narrows: bool = False
    ) -> None:
        """`narrows` lets an INT32 input take INT64 values."""
        resolvers = runtime.resolvers
        xnnpack |= runtime.only_xnnpack and not keep_inner_tensors
        self._runtime, self._xnnpack, self._narrows = runtime, xnnpack, narrows
        self.cpu_seconds = 0.0  # in invokes
        self.is_delegated = False  # XNNPACK has been seen to take nodes
        self._settings = {
            "num_threads": 1,
            "experimental_preserve_all_tensors": keep_inner_tensors,
            "experimental_op_resolver_type": resolvers.AUTO
            if xnnpack
            else resolvers.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
        }
        self._interpreters: dict[str, Any] = {}
        self._slots: dict[tuple[str, int, int], Slot] = {}
        self._offered: set[str] = set()
        self._allocated: set[tuple[str, int]] = set()

    def slot(self, call: Call, tensor: int) -> Slot:
        """The input as it was before any resizing."""
        native, at = self._native(call), (tensor, call.subgraph)
        slot = Slot(
            native.TensorType(*at),
            tuple(native.TensorSize(*at)),
            tuple(native.TensorSizeSignature(*at)),
            len(native.TensorQuantizationParameters(*at)[0]) > 0,
        )
        return self._slots.setdefault((call.path, *at), slot)

    def run(self, call: Call, wires: Mapping[str, Any]) -> Values:
        native, subgraph = self._native(call), call.subgraph
        for wire, tensor in call.inputs:
            if tuple(native.TensorSize(tensor, subgraph)) != wires[wire].shape:
                native.ResizeInputTensor(tensor, np.array(wires[wire].shape, np.int32), False, subgraph)
                self._allocated.discard((call.path, subgraph))
        if (call.path, subgraph) not in self._allocated:
            if self._xnnpack and call.path not in self._offered:
                self._offered.add(call.path)
                self._apply_xnnpack(native)
            native.AllocateTensors(subgraph)
            self._allocated.add((call.path, subgraph))
        for wire, tensor in call.inputs:
            value = wires[wire]
            if self._narrows and value.dtype == np.int64 and native.TensorType(tensor, subgraph) == np.int32:
                value = value.astype(np.int32)
            native.SetTensor(tensor, _settable(value), subgraph)
        start = process_time()
        native.Invoke(subgraph)
        self.cpu_seconds += process_time() - start
        return {wire: _read(native, tensor, subgraph) for wire, tensor in call.outputs}

    def read(self, call: Call, subgraph: int, tensor: int) -> Any:
        """An inner tensor after an invoke, or None if the interpreter has not kept it."""
        try:
            return _read(self._native(call), tensor, subgraph)
        except ValueError:
            return None

    def _apply_xnnpack(self, native: Any) -> None:
        """Given a subgraph, AllocateTensors skips XNNPACK in TensorFlow, and hides its failure in LiteRT."""
        nodes = native.NumNodes()  # with those of Flex, which is applied on loading
        native.AllocateTensors()
        added = range(nodes, native.NumNodes())
        self.is_delegated |= any(native.NodeName(node) == "DELEGATE" for node in added)

    def _native(self, call: Call) -> Any:
        # The public methods reach only subgraph 0, or the tensors that a signature names.
        if call.path not in self._interpreters:
            self._interpreters[call.path] = self._runtime.interpreter(model_path=call.path, **self._settings)
        return self._interpreters[call.path]._interpreter


def _settable(value: Any) -> Any:
    """The interpreter returns a scalar string as an object, and would take that object's address for text."""
    if value.dtype != object or value.ndim:
        return value
    return np.ndarray((), f"S{len(value.item())}", value.item())


def _read(native: Any, tensor: int, subgraph: int) -> Any:
    try:
        return np.asarray(native.GetTensor(tensor, subgraph))
    except ValueError:
        if 0 in (shape := tuple(native.TensorSize(tensor, subgraph))):
            return np.empty(shape, native.TensorType(tensor, subgraph)).view(Unreadable)
        raise


def first_line(error: BaseException) -> str:
    return shorten(str(error).strip().partition("\n")[0], 300) or type(error).__name__
