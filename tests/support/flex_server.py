"""Runs in the Python that has TensorFlow, and answers the pickled requests of `flex_oracle.py`."""

import os
import pickle
import sys

import numpy as np
import tensorflow as tf
from tensorflow.python.framework import op_def_library, op_def_registry


def describe(op, operands, attributes):
    """The NodeDef, and each output's type and shape as TensorFlow infers them."""

    def tensor(operand):
        if isinstance(operand, list):
            return list(map(tensor, operand))
        if isinstance(operand, tuple):
            return tf.compat.v1.placeholder(*operand)
        return tf.constant(operand)

    with tf.Graph().as_default() as graph:
        definition = op_def_registry.get(op)
        names = [argument.name for argument in definition.input_arg]
        given = dict(zip(names, map(tensor, operands), strict=True))
        defaults = {
            each.name: None
            for each in definition.attr
            if each.HasField("default_value") and "type" not in each.type
        }
        defaults.pop("num_host_args", None)  # the length of an operand
        op_def_library.apply_op(op, name="node", **given, **(defaults | attributes))
        node = graph.get_operations()[-1]
    shapes = [None if each.shape.rank is None else each.shape.as_list() for each in node.outputs]
    node_def = node.node_def
    for name in defaults.keys() - attributes.keys():  # as files that were saved without them
        del node_def.attr[name]
    return node_def.SerializeToString(), [each.dtype.name for each in node.outputs], shapes


def run(model, inputs, xnnpack=False):
    resolvers = tf.lite.experimental.OpResolverType
    kernels = resolvers.AUTO if xnnpack else resolvers.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    interpreter = tf.lite.Interpreter(
        model_content=model, num_threads=1, experimental_op_resolver_type=kernels
    )
    places = [each["index"] for each in interpreter.get_input_details()]
    for place, value in zip(places, inputs, strict=True):
        interpreter.resize_tensor_input(place, np.array(value.shape, np.int32))
    interpreter.allocate_tensors()
    for place, value in zip(places, inputs, strict=True):
        interpreter.set_tensor(place, value)
    interpreter.invoke()
    return [
        interpreter.get_tensor(each["index"])
        if each["shape"].all()
        else np.zeros(each["shape"], each["dtype"])
        for each in interpreter.get_output_details()
    ]


def convert(source, signatures, flex_only):
    """`source` defines `model`, a function of tensors with these (shape, type) signatures."""
    scope = {"tf": tf, "np": np}
    tf.random.set_seed(0)
    exec(source, scope)
    function = tf.function(scope["model"], autograph=False)
    concrete = function.get_concrete_function(*(tf.TensorSpec(*each) for each in signatures))
    converter = tf.lite.TFLiteConverter.from_concrete_functions([concrete])
    converter.target_spec.supported_ops = [tf.lite.OpsSet.SELECT_TF_OPS]
    converter.target_spec.supported_ops += [] if flex_only else [tf.lite.OpsSet.TFLITE_BUILTINS]
    converter._experimental_lower_tensor_list_ops = False
    return converter.convert()


if __name__ == "__main__":
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # TensorFlow prints
    while sys.stdin.buffer.peek(1):
        name, *arguments = pickle.load(sys.stdin.buffer)
        try:
            answer = {"describe": describe, "run": run, "convert": convert}[name](*arguments)
        except Exception as error:
            answer = RuntimeError(f"{name}: {error}")
        pickle.dump(answer, answers)
        answers.flush()
