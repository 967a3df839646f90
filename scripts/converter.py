"""The real TensorFlow converter, for the scripts that need it."""

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf


def spec(*shape: int | None, dtype: str = "float32", name: str | None = None) -> Any:
    return tf.TensorSpec(shape, dtype, name)


def convert(function: Callable[..., Any], inputs: Sequence[Any], **settings: Any) -> bytes:
    """Trace `function` and convert it, with Select TF ops allowed."""
    module = tf.Module()
    module.serve = tf.function(function, input_signature=inputs, autograph=False)
    converter = tf.lite.TFLiteConverter.from_concrete_functions(
        [module.serve.get_concrete_function()], module
    )
    return run_converter(converter, **settings)


def run_converter(converter: Any, **settings: Any) -> bytes:
    """`settings` are attributes of the converter, or of its `target_spec`."""
    converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS, tf.lite.OpsSet.SELECT_TF_OPS]
    for name, value in settings.items():
        setattr(converter.target_spec if hasattr(converter.target_spec, name) else converter, name, value)
    return bytes(converter.convert())
