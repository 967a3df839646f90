"""Any model, drafted and saved untouched, is the same model to another reader and to the runtime."""

import inspect
import io
from functools import cache

import numpy as np
import pytest
import tflite

from tests.support.sweep.generic import generic_cases
from tests.support.writer_checks import compare_in_fork
from tflite_partition.draft.read import draft_of
from tflite_partition.errors import ModelError
from tflite_partition.format.load.sources import load_one
from tflite_partition.format.save import save
from tflite_partition.verification.job import same_entry_points

WAYS = pytest.mark.parametrize("way", ["prefix", "copy"])
UNIONS = {
    "BuiltinOptions": tflite.BuiltinOptions, "BuiltinOptions2": tflite.BuiltinOptions2,
    "Details": tflite.QuantizationDetails, "ArraySegments": tflite.SparseIndexVector,
    "ArrayIndices": tflite.SparseIndexVector,
}  # fmt: skip
POOLS = ("Buffers", "OperatorCodes")  # their entries are compared where they are used, since they may move


@cache
def fields_of(kind):
    names = [name for name, member in vars(kind).items() if inspect.isfunction(member)]
    return [
        name
        for name in names
        if name not in ("Init", *POOLS) and not name.endswith(("Length", "IsNone", "AsNumpy"))
    ]


def read(table, root):
    """Every field, through the accessors of the `tflite` package."""
    if not hasattr(table, "_tab"):
        return repr(table)  # a NaN equals itself
    return {name: read_field(table, name, root) for name in fields_of(type(table))}


def read_field(table, name, root):
    if hasattr(table, name + "AsNumpy"):
        return np.asarray(getattr(table, name + "AsNumpy")()).tobytes()
    if hasattr(table, name + "Length"):
        return [read(getattr(table, name)(index), root) for index in range(getattr(table, name + "Length")())]
    value = getattr(table, name)()
    if name in ("Buffer", "OpcodeIndex"):
        return read((root.Buffers if name == "Buffer" else root.OperatorCodes)(value), root)
    if name in UNIONS and value is not None:
        number = getattr(table, name + "Type")()
        kinds = [kind for kind, known in vars(UNIONS[name]).items() if known == number]
        if not kinds:  # newer than that package
            return number
        (member := getattr(tflite, kinds[0])()).Init(value.Bytes, value.Pos)
        return read(member, root)
    return read(value, root)


def by_tflite(data):
    root = tflite.Model.GetRootAs(bytes(data))
    return read(root, root) | {"MetadataBuffer": root.MetadataBufferLength()}


def saved(model, way):
    save(draft_of(model), file := io.BytesIO(), way)
    return file.getvalue()


@cache
def drawn():
    """A seeded model for each op, with its types, quantization and options."""
    models = []
    for case in generic_cases(0, 1):
        try:
            models.append((case.name, load_one(case.model)))
        except ModelError:
            continue
    return [(name, model) for name, model in models if not any(each.left_out for each in model.subgraphs)]


@WAYS
def test_drawn_models_read_back_equal(way):
    assert len(drawn()) > 150
    for name, model in drawn():
        assert by_tflite(saved(model, way)) == by_tflite(model.data), name


@WAYS
def test_converted_models_read_back_equal(models, way):
    for path in sorted(models.glob("*.tflite")):
        assert by_tflite(saved(load_one(str(path)), way)) == by_tflite(path.read_bytes()), path.name


@WAYS
def test_the_runtime_gives_the_same_bits(models, tmp_path, way):
    converted = [
        load_one(str(models / f"{name}.tflite")) for name in ("cnn_int8", "cnn_fp16", "dynamic_where")
    ]
    verdicts = []
    for model in converted + [model for _, model in drawn()[::25]]:
        (original := tmp_path / "original.tflite").write_bytes(model.data)
        (result := tmp_path / "result.tflite").write_bytes(saved(model, way))
        verdicts.append(compare_in_fork(same_entry_points(model, str(original), load_one(str(result)))).kind)
    assert "different" not in verdicts and verdicts.count("identical") > len(verdicts) / 2
