"""Convert small networks with the real converter, for `python -m scripts.sweep DELEGATE --models FOLDER`.

    python -m tests.support.sweep.convert FOLDER

Needs tensorflow 2.21 and tf_keras. A network whose files are all there is passed over.
"""

import argparse
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
import tf_keras

from scripts.converter import run_converter
from tests.support.sweep.architectures import ARCHITECTURES

_OPS = tf.lite.OpsSet
_INT16 = [_OPS.EXPERIMENTAL_TFLITE_BUILTINS_ACTIVATIONS_INT16_WEIGHTS_INT8, _OPS.TFLITE_BUILTINS]
_FORMS = {1: ("float", "int8", "fp16", "dynamic_range", "int16"), None: ("float", "int8")}  # by batch size
_CRASHING = {("gru", "int8"), ("gru", "int16")}  # TensorFlow 2.21 dies while it calibrates the loop


def settings(form: str, shape: tuple[int, ...]) -> dict[str, Any]:
    samples = np.random.default_rng(0).normal(size=(4, 1, 1, *shape)).astype("float32")
    optimized = {"optimizations": [tf.lite.Optimize.DEFAULT]}
    calibrated = {**optimized, "representative_dataset": lambda: map(list, samples)}
    forms: dict[str, dict[str, Any]] = {
        "float": {},
        "fp16": {**optimized, "supported_types": [tf.float16]},
        "dynamic_range": optimized,
        "int8": calibrated,
        "int16": {**calibrated, "supported_ops": _INT16},
    }
    return forms[form]


def convert(name: str, batch: int | None, folder: Path) -> None:
    shape, build = ARCHITECTURES[name]
    stem = name if batch else f"{name}_any_batch"
    paths = {
        form: folder / f"{stem}_{form}.tflite" for form in _FORMS[batch] if (name, form) not in _CRASHING
    }
    if all(path.exists() for path in paths.values()):
        return
    tf_keras.utils.set_random_seed(0)
    source = tf_keras.Input(shape, batch_size=batch)
    with tempfile.TemporaryDirectory() as saved:
        network = tf_keras.Model(source, build(source))
        serve = tf.function(network, input_signature=[tf.TensorSpec(source.shape)])
        tf.saved_model.save(network, saved, serve.get_concrete_function())
        for form, path in paths.items():
            try:
                converter = tf.lite.TFLiteConverter.from_saved_model(saved)
                path.write_bytes(run_converter(converter, **settings(form, shape)))
            except Exception as error:  # the converter cannot quantize every network
                print(f"{path.name}: {str(error)[:200]}", file=sys.stderr)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    target = parser.parse_args().folder
    target.mkdir(parents=True, exist_ok=True)
    for architecture in ARCHITECTURES:
        for batch_size in _FORMS:
            convert(architecture, batch_size, target)
