import pytest

from tests.support.model_builder import ModelBuilder
from tflite_partition import load
from tflite_partition.analysis.flex import (
    LIBRARY_NOTES,
    flex_findings,
    selective_build_ops,
    unprefixed_tensorflow_ops,
)


def model_of(*subgraphs):
    builder = ModelBuilder()
    for index, ops in enumerate(subgraphs):
        graph = builder.subgraph("other") if index else builder.main
        for op in ops:
            graph.apply(op, [graph.input([4])])
    return load(builder.pack())


@pytest.mark.parametrize(
    ("op", "library"),
    [
        ("Abort", "stock"),
        ("_VarHandlesOp", "stock"),
        ("SentencepieceOp", "tf-text"),
        ("TFText>NgramsStringJoin", "tf-text"),
        ("TFText>FastSentencepieceTokenize", "tf-text"),
        ("SentencepieceEncodeDense", "sentencepiece"),
        ("Asin", "none"),
        ("MyOwnOp", "none"),
    ],
)
def test_each_op_names_its_library(op, library):
    [finding] = flex_findings(model_of(["Flex" + op]))
    assert finding.library == library
    assert library in LIBRARY_NOTES


def test_a_selective_build_lists_each_op_of_any_subgraph_once_in_byte_order():
    model = model_of(
        ["FlexMul", "RELU", "FlexAddV2", "Sinh"], ["FlexMul", "Flex_Arg", "FlexAbs", "FlexIRFFT", "FlexImag"]
    )
    assert selective_build_ops(model) == ["Abs", "AddV2", "IRFFT", "Imag", "Mul", "_Arg"]


def test_tensorflow_ops_without_the_prefix_are_found():
    erf, asin = unprefixed_tensorflow_ops(model_of(["Erf", "FlexErf", "Asin"], ["Erf"]))
    assert (erf.op, erf.library, erf.places) == ("Erf", "stock", ((0, 0), (1, 0)))
    assert "SELECT_TF_OPS" in erf.fix and "user_tf_ops" not in erf.fix
    assert '"Asin" in target_spec.experimental_select_user_tf_ops' in asin.fix


def test_custom_ops_with_kernels_of_their_own_are_left_alone():
    ops = ["Mfcc", "AudioSpectrogram", "TFLite_Detection_PostProcess", "TFText>NgramsStringJoin", "ADD"]
    assert unprefixed_tensorflow_ops(model_of(ops)) == []
