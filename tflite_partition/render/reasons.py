"""A rule's finding as a person would say it. The rule's own id and sentence stay in -v and JSON."""

import re

from tflite_partition.delegates.flex import NOT_FLEX
from tflite_partition.delegates.rule import (
    KEPT_OFF,
    PARTITION_LIMIT,
    REFUSED,
    REMOVED,
    SKIPPED_SUBGRAPH,
    TOO_FEW_NODES,
    UNSUPPORTED_OP,
    Reason,
)
from tflite_partition.formatting import counted

_ORDINALS = ("", "second ", "third ", "fourth ")
_TYPE = r"\b(?:B?FLOAT\d+|U?INT\d+|BOOL)\b"
# Findings that an option's name would hide.
_OF_RULES = {
    "slice-shrink-axis": "It drops an axis, as x[:, 0] does, and {} takes only slices that keep every axis.",
    "slice-new-axis": "It adds an axis, as x[:, None] does, and {} takes only slices that keep the axes.",
    "slice-ellipsis": "It has an ellipsis, as x[..., :2] does, and {} needs bounds for every axis.",
    "broadcast-ranks": "It broadcasts between different ranks, which {} does only for a few kinds of shape.",
    "float16-weights": "It only widens float16 weights, which {} reads directly. It is no blocker.",
    "second-computed-input": "Its shape or axes are computed as the model runs, and {} needs constants.",
}


def plain(delegate: str, reason: Reason) -> str:
    rule, sentence, found = reason
    if rule == UNSUPPORTED_OP:
        return f"{delegate} does not implement {found.removeprefix('op is ')}."
    if rule in (PARTITION_LIMIT, TOO_FEW_NODES):
        return f"{sentence.rstrip('.')} ({found.replace('partition size is', 'nodes in it:')})."
    if reason == NOT_FLEX:
        return "It is no Flex op."
    if rule in (KEPT_OFF, REFUSED, REMOVED, SKIPPED_SUBGRAPH):
        return f"{delegate} is not offered it: {found}."
    if found.startswith("shrink_axis_mask"):
        rule = "slice-shrink-axis"
    if rule in _OF_RULES:
        return _OF_RULES[rule].format(delegate)
    fact = _fact(found)
    return f"{fact[:1].upper()}{fact[1:]}, and {delegate} {_limit(reason)}."


def _fact(found: str) -> str:
    """From "rank is 5 (output 0)" to "its output has 5 dimensions"."""
    subject = "it"
    if operand := re.fullmatch(r"(.*) \((input|output) (\d{1,9})\)", found, re.DOTALL):
        found, side, place = operand[1], operand[2], int(operand[3])
        subject = f"its {_ORDINALS[place]}{side}" if place < len(_ORDINALS) else f"its {side} {place}"
    quantity, _, value = found.partition(" is ")
    if quantity == "rank" and value.isdecimal():
        return (
            f"{subject} is a scalar" if value == "0" else f"{subject} has {counted(int(value), 'dimension')}"
        )
    if quantity == "type":
        return f"{subject} is {value.lower()}"
    if quantity == "shape":
        return f"{subject} has the shape {value}"
    if quantity == "version":
        return f"it is version {value} of the op"
    if found.startswith("shapes are "):
        return f"its inputs have the shapes {found.removeprefix('shapes are ')}"
    if found.startswith("it "):
        return subject + _lower_types(found[2:])
    if subject != "it":
        return f"in {subject}, {_lower_types(found)}"
    is_bare = not found.startswith(
        ("the ", "a ", "an ", "there ", "its ", "no ", "other ", "every ", "input ", "inputs ")
    )
    return f"its {_lower_types(found)}" if is_bare and (value or " are " in found) else _lower_types(found)


def _limit(reason: Reason) -> str:
    """The short forms hold only where the sentence lists what is allowed, and the value is outside it."""
    sentence = reason.sentence.removesuffix(".")
    quantity, _, value = reason.found.partition(" (")[0].partition(" is ")
    most = re.fullmatch(r".*\b(rank|version) (?:is|of) at most (\d+)", sentence)
    if most and quantity == most[1] and value.isdecimal() and int(value) > int(most[2]):
        return f"takes at most {'version ' * (most[1] == 'version')}{most[2]}"
    ranks = re.fullmatch(r"The \w+ (?:has|have) rank (\d[\w ]*)|The rank is (\d[\w ]*)", sentence)
    if ranks and quantity == "rank":
        allowed = ranks[1] or ranks[2]
        return f"takes only {allowed} dimension{'s' * (allowed != '1')} there"
    types = re.fullmatch(rf"[A-Z][a-z ,]* (?:is|are) ({_TYPE}(?:(?:,| or) {_TYPE})*)", sentence)
    if types and quantity == "type" and value not in re.findall(_TYPE, types[1]):
        return f"takes only {types[1].lower()} there"
    is_word = sentence[1:2].islower() or sentence[1:2] == " "
    return f"requires that {_lower_types(sentence[:1].lower() + sentence[1:] if is_word else sentence)}"


def _lower_types(text: str) -> str:
    return re.sub(_TYPE, lambda found: found[0].lower(), text)
