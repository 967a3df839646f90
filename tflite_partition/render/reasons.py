"""A rule's finding as a person would say it. The rule's own id and sentence stay in -v and JSON."""

from tflite_partition.delegates.checks import either
from tflite_partition.delegates.evidence import Evidence, Quantity
from tflite_partition.delegates.flex import NOT_FLEX
from tflite_partition.delegates.rule import (
    KEPT_OFF,
    REFUSED,
    REMOVED,
    SKIPPED_SUBGRAPH,
    Finding,
)
from tflite_partition.formatting import counted

_MOST_LISTED = 3
_ORDINALS = ("", "second ", "third ", "fourth ")
# Findings that an option's name would hide.
_OF_RULES = {
    "slice-shrink-axis": "It drops an axis, as x[:, 0] does, and {} takes only slices that keep every axis.",
    "slice-new-axis": "It adds an axis, as x[:, None] does, and {} takes only slices that keep the axes.",
    "slice-ellipsis": "It has an ellipsis, as x[..., :2] does, and {} needs bounds for every axis.",
    "broadcast-ranks": "It broadcasts between different ranks, which {} does only for a few kinds of shape.",
    "float16-weights": "It only widens float16 weights, which {} reads directly. It is no blocker.",
    "second-computed-input": "Its shape or axes are computed as the model runs, and {} needs constants.",
}


def plain(delegate: str, reason: Finding) -> str:
    rule, evidence = reason.rule, reason.evidence
    if evidence.quantity is Quantity.OP:
        return f"{delegate} does not implement {evidence.value}."
    if evidence.quantity is Quantity.PARTITION_SIZE:
        return f"{reason.sentence.rstrip('.')} (nodes in it: {evidence.value})."
    if reason == NOT_FLEX:
        return "It is no Flex op."
    if rule in (KEPT_OFF, REFUSED, REMOVED, SKIPPED_SUBGRAPH):
        return f"{delegate} is not offered it: {evidence}."
    if (evidence.quantity, evidence.value) == (Quantity.OPTION, "shrink_axis_mask"):
        rule = "slice-shrink-axis"
    if rule in _OF_RULES:
        return _OF_RULES[rule].format(delegate)
    if fact := _fact(evidence):
        return f"{fact[:1].upper()}{fact[1:]}, and {delegate} {_limit(reason)}."
    return f"{delegate} {_limit(reason)}; here {evidence}."


def _fact(evidence: Evidence) -> str | None:
    """Such as "its output has 5 dimensions". None for evidence that is only text."""
    subject, value = "it", evidence.value
    if evidence.operand:
        side, place = evidence.operand
        subject = f"its {_ORDINALS[place]}{side}" if place < len(_ORDINALS) else f"its {side} {place}"
    match evidence.quantity:
        case Quantity.RANK:
            return f"{subject} has {counted(value, 'dimension')}" if value else f"{subject} is a scalar"
        case Quantity.TYPE if evidence.operand:
            return f"{subject} is {value.lower()}"
        case Quantity.SHAPE:
            return f"{subject} has the shape {list(value)}"
        case Quantity.VERSION:
            return f"it is version {value} of the op"
        case Quantity.OPTION:
            return f"its {evidence}"
        case Quantity.COMPUTED if evidence.operand:
            return f"{subject} is not constant"
    return None


def _limit(reason: Finding) -> str:
    """Short where the check lists what it allows, and otherwise the rule's sentence."""
    quantity, allowed = reason.evidence.quantity, reason.evidence.allowed
    if allowed and quantity is Quantity.TYPE:
        return f"takes only {either(allowed).lower()} there"
    if allowed and quantity is Quantity.VERSION:
        return f"takes at most version {allowed[-1]}"
    if allowed and quantity is Quantity.RANK and allowed[0] == 0:
        return f"takes at most {allowed[-1]}"
    if allowed and quantity is Quantity.RANK and len(allowed) <= _MOST_LISTED:
        return f"takes only {either(allowed)} dimension{'' if list(allowed) == [1] else 's'} there"
    sentence = reason.sentence.removesuffix(".")
    is_word = sentence[1:2].islower() or sentence[1:2] == " "  # and no name such as INT8
    return f"requires that {sentence[:1].lower() + sentence[1:] if is_word else sentence}"
