"""Each vendor's plugin."""

from tflite_partition.delegates import checks, operands
from tflite_partition.delegates.evidence import Found, wrong_type
from tflite_partition.delegates.plugins import op_lists
from tflite_partition.delegates.plugins.plugin import COMPOSITE, Plugin, rule_book
from tflite_partition.delegates.rule import About, Rule
from tflite_partition.facts.model_facts import Facts
from tflite_partition.graph.dataflow import called_subgraphs
from tflite_partition.graph.model import Tensor
from tflite_partition.graph.schema import Op

_RMS_NORM, _GROUP_NORM, _L2_NORM = "odml.rms_norm", "odml.group_norm", "odml.l2_norm"
_CHECKED_AGAINST = "the plugin in ai-edge-litert 2.4.1"
_HIGHEST_INTEL_INPUT_RANK = 5


class Intel(Plugin):
    name = "intel"
    summary = "LiteRT's compiler plugin for Intel NPUs (OpenVINO)"
    accuracy, checked_against = "upper-bound", _CHECKED_AGAINST
    caveat = "This is what the plugin selects. Intel's compiler can refuse more."
    rules = rule_book(
        op_lists.INTEL.split(),
        [_RMS_NORM],
        TOPK_V2=Rule(
            "constant-k", "The number of elements to pick is a constant.", operands.stored(checks.inputs(1))
        ),
    )

    def refusal(self, facts: Facts) -> str | None:
        subgraphs = facts.model.subgraphs
        composites = (node for each in subgraphs for node in each.nodes if node.op == COMPOSITE)
        bodies = {index for node in composites for index in called_subgraphs(node)}
        inputs = (g.tensors[index] for g in subgraphs if g.index not in bodies for index in g.inputs)
        return super().refusal(facts) or next(
            (
                f"the input {each.name!r} has {each.rank} dimensions, and the plugin takes at most 5"
                for each in inputs
                if each.rank > _HIGHEST_INTEL_INPUT_RANK
            ),
            None,
        )


class GoogleTensor(Plugin):
    name = "google-tensor"
    summary = "LiteRT's compiler plugin for the TPU of Google Tensor"
    accuracy, checked_against = "upper-bound", _CHECKED_AGAINST
    caveat = "This is what the plugin selects. Google's compiler can refuse more."
    rules = rule_book(
        set(Op) - {*op_lists.NOT_GOOGLE_TENSOR.split(), "CUSTOM", COMPOSITE},
        [_RMS_NORM, _GROUP_NORM, "odml.scaled_dot_product_attention"],
    )


def _lacks_neuron_type(tensor: Tensor) -> Found:
    quantization = tensor.quantization
    scales = len(quantization.scales) if quantization and not quantization.details_type else 0
    is_known = {
        "FLOAT32": True,
        "FLOAT16": True,
        "UINT8": True,
        "BOOL": True,
        "INT32": not (quantization and scales > 1 and any(quantization.zero_points)),
        "INT64": tensor.is_constant,
        "INT16": scales == 1,
        "UINT16": scales == 1,
        "INT8": scales > 0,
        "INT4": scales > 0,
    }
    return None if is_known.get(tensor.type) else wrong_type(tensor.type)


class MediaTek(Plugin):
    name = "mediatek"
    summary = "LiteRT's compiler plugin for MediaTek NPUs (NeuroPilot)"
    caveat = "This is an upper bound from the plugin's source, unchecked. MediaTek's SDK can refuse more."
    rules = rule_book(
        op_lists.MEDIATEK.split(),
        [_RMS_NORM, _L2_NORM],
        Rule(
            "tensor-type",
            "Tensors are FLOAT32, FLOAT16, INT32, UINT8 or BOOL; INT8 or INT4 with scales that are not "
            "blockwise; 16-bit integers with one scale; or INT64 constants.",
            checks.each(checks.EVERY_OPERAND, _lacks_neuron_type),
            About.DATA_TYPE,
        ),
    )


class Qualcomm(Plugin):
    name = "qualcomm"
    summary = "LiteRT's compiler plugin for Qualcomm NPUs (QNN)"
    caveat = "This is an upper bound from the plugin's source, unchecked. Qualcomm's SDK can refuse more."
    rules = rule_book(op_lists.QUALCOMM.split(), [_RMS_NORM, _GROUP_NORM, _L2_NORM])
