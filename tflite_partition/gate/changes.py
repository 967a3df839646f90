"""Recording a model for the baseline, and telling what got worse or better since."""

from collections.abc import Iterator, Mapping, Sequence

from tflite_partition.analysis.runtime_versions import oldest_runtime
from tflite_partition.gate.baseline import Record, TakeRecord
from tflite_partition.gate.evidence import Evidence, Take
from tflite_partition.gate.results import BASELINE, BREACH, CHANGED, IMPROVED, Culprit, Finding
from tflite_partition.gate.settings import ChainPolicy

# Fusing two delegated ops lowers the share a little, and leaves no more on the CPU. That is not worse.
_HARMLESS_FALL = 0.05


def record_of(evidence: Evidence, chains: Sequence[ChainPolicy]) -> Record:
    need = oldest_runtime(evidence.model)
    return Record(
        "any" if need is None else need.release or "unknown",
        _counts(evidence.flex),
        _counts(evidence.custom),
        _counts(evidence.dynamic),
        {chain.label: _take_records(evidence, chain) for chain in chains},
    )


def _take_records(evidence: Evidence, chain: ChainPolicy) -> list[TakeRecord]:
    total = evidence.delegation(chain).nodes
    return [
        TakeRecord(
            take.delegate, take.nodes, total, take.partitions, bool(take.refused), _counts(take.rejected)
        )
        for take in _takes(evidence, chain)
    ]


def _takes(evidence: Evidence, chain: ChainPolicy) -> list[Take]:
    """More nodes on Flex are no improvement, so it is judged by its ops alone."""
    return [take for take in evidence.delegation(chain).takes if take.delegate != "flex"]


def _counts(culprits: Sequence[Culprit]) -> dict[str, int]:
    return {culprit.op: len(culprit.nodes) for culprit in culprits}


def changes(
    before: Record, after: Record, evidence: Evidence, chains: Sequence[ChainPolicy]
) -> Iterator[Finding]:
    """`after` is the record of `evidence`."""
    yield from _op_changes("Flex", before.flex, after.flex, _more_than(before.flex, evidence.flex))
    new_custom = [culprit for culprit in evidence.custom if culprit.op not in before.custom]
    yield from _op_changes("custom ops", before.custom, after.custom, new_custom)
    new_dynamic = [] if before.dynamic else evidence.dynamic
    yield from _op_changes("dynamic tensors", before.dynamic, after.dynamic, new_dynamic)
    if before.runtime != after.runtime:
        yield Finding(CHANGED, BASELINE, f"oldest runtime: {before.runtime} → {after.runtime}")
    for chain in chains:
        old, new = before.chains.get(chain.label), after.chains[chain.label]
        if old is None or len(old) != len(new):
            recorded = ", ".join(map(repr, before.chains)) or "none"
            message = f"{chain.label}: the baseline has no record of this chain (it has {recorded})"
            yield Finding(BREACH, BASELINE, message, chain=chain.label)
        else:
            yield from _chain_changes(chain.label, old, new, _takes(evidence, chain))


def _more_than(before: Mapping[str, int], culprits: Sequence[Culprit]) -> list[Culprit]:
    return [culprit for culprit in culprits if len(culprit.nodes) > before.get(culprit.op, 0)]


def _op_changes(
    what: str, before: Mapping[str, int], after: Mapping[str, int], worse: Sequence[Culprit]
) -> Iterator[Finding]:
    old, new = sum(before.values()), sum(after.values())
    message = f"{what}: {_change(old, new, 'node')}"
    if worse:
        yield Finding(BREACH, BASELINE, f"{message}; new:", worse)
    elif before != after:
        yield Finding(IMPROVED if new < old else CHANGED, BASELINE, message)


def _chain_changes(
    label: str, before: Sequence[TakeRecord], after: Sequence[TakeRecord], takes: Sequence[Take]
) -> Iterator[Finding]:
    """Each delegate is judged with those before it: a fallback takes less when they take more."""
    old_total = new_total = 0
    has_improved = False
    for old, new, take in zip(before, after, takes, strict=True):
        old_total, new_total = old_total + old.nodes, new_total + new.nodes
        if old == new:
            continue
        kind = _judge(old._replace(nodes=old_total), new._replace(nodes=new_total), has_improved)
        has_improved |= kind == IMPROVED
        message = f"{label}: {f'{new.delegate}: ' if len(after) > 1 else ''}{_describe(old, new)}"
        culprits = _more_than(old.rejected, take.rejected)
        if take.refused:
            message, culprits = f"{message}; the runtime refuses it: {take.refused}", []
        elif culprits:
            message += "; new:"
        elif kind == BREACH and take.rejected:
            message, culprits = f"{message}; blocked by", list(take.rejected)
        yield Finding(kind, BASELINE, message, culprits, label)


def _judge(old: TakeRecord, new: TakeRecord, earlier_improved: bool) -> str:
    if old.refused != new.refused:
        return BREACH if new.refused else IMPROVED
    gain = _share(new) - _share(old)
    more_left = (new.of - new.nodes) - (old.of - old.nodes)
    if gain < 0 and (more_left > 0 or -gain > _HARMLESS_FALL or not new.nodes):
        return BREACH
    if gain > 0 and more_left < 0:
        return IMPROVED
    if new.partitions > max(old.partitions, 1) and not earlier_improved:
        return BREACH
    return IMPROVED if gain > 0 or new.partitions < old.partitions else CHANGED


def _share(take: TakeRecord) -> float:
    return take.nodes / take.of if take.of else 1.0


def _describe(old: TakeRecord, new: TakeRecord) -> str:
    whole = f"of {new.of}" if old.of == new.of else f"(the model: {old.of} → {new.of})"
    nodes = f"{_change(old.nodes, new.nodes, 'node')} {whole}"
    if old.partitions == new.partitions:
        return nodes
    return f"{nodes}, {_change(old.partitions, new.partitions, 'partition')}"


def _change(old: int, new: int, noun: str = "") -> str:
    numbers = f"{new:,}" if old == new else f"{old:,} → {new:,}"
    return f"{numbers} {noun}{'' if new == 1 else 's'}" if noun else numbers
