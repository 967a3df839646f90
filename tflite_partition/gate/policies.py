"""Judging a model by its policies."""

from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase

from tflite_partition.analysis.runtime_versions import Release, format_release, too_new_for
from tflite_partition.formatting import counted
from tflite_partition.gate.evidence import Delegation, Evidence
from tflite_partition.gate.results import BREACH, Culprit, Finding
from tflite_partition.gate.settings import ChainPolicy, Policy
from tflite_partition.graph.model import Model


def breaches(evidence: Evidence, policy: Policy) -> Iterator[Finding]:
    if policy.allow_flex is not None:
        allowed = [*policy.allow_flex, *(f"Flex{name}" for name in policy.allow_flex)]
        if banned := _outside(allowed, evidence.flex):
            message = "needs Flex ops that are not allowed:" if allowed else "needs Flex:"
            yield Finding(BREACH, "no-flex", message, banned)
    if policy.allow_custom is not None and (banned := _outside(policy.allow_custom, evidence.custom)):
        yield Finding(BREACH, "no-custom", "has custom ops that are not allowed:", banned)
    if policy.no_dynamic and evidence.dynamic:
        yield Finding(BREACH, "no-dynamic", "has dynamic tensors:", evidence.dynamic)
    if policy.oldest_runtime:
        yield from _runtime_breaches(evidence.model, policy.oldest_runtime)
    for chain in policy.chains:
        if chain.has_policy:
            for name, message, culprits in _chain_breaches(evidence.delegation(chain), chain):
                yield Finding(BREACH, name, f"{chain.label}: {message}", culprits, chain.label)


def _outside(allowed: Sequence[str], culprits: Sequence[Culprit]) -> list[Culprit]:
    return [each for each in culprits if not any(fnmatchcase(each.op, name) for name in allowed)]


def _runtime_breaches(model: Model, release: Release) -> Iterator[Finding]:
    culprits = [
        Culprit(
            need.op,
            [
                (graph.index, node.index)
                for graph in model.subgraphs
                for node in graph.nodes
                if node.op == need.op and node.version == need.version
            ],
            f"version {need.version} "
            + (f"needs {need.release}" if need.release else "is in no known release"),
        )
        for need in too_new_for(model, release)
    ]
    if culprits:
        message = f"TensorFlow Lite {format_release(release)} cannot load it:"
        yield Finding(BREACH, "oldest-runtime", message, culprits)


def _chain_breaches(found: Delegation, chain: ChainPolicy) -> Iterator[tuple[str, str, Sequence[Culprit]]]:
    """Yield the policy, the message and the culprits."""
    if refused := next((take for take in found.takes if take.refused), None):
        share_policy = "require-full" if chain.require_full else "min-delegated"
        policy = share_policy if chain.require_full or chain.min_delegated else "partitions-at-most"
        yield policy, f"the runtime refuses {refused.delegate}: {refused.refused}", ()
        return
    taken, partitions = sum(take.nodes for take in found.takes), sum(take.partitions for take in found.takes)
    takes = f"takes {taken:,} of {counted(found.nodes, 'node')}"
    if chain.require_full and taken < found.nodes:
        yield "require-full", takes + _what_is_left(found), found.on_cpu
    elif 100 * taken < chain.min_delegated * found.nodes:
        share = 1000 * taken // found.nodes / 10  # rounded down, so that it never reads as enough
        message = f"{takes}, {share:g}% where {chain.min_delegated:g}% is required"
        yield "min-delegated", message + _what_is_left(found), found.on_cpu
    if chain.partitions_at_most is not None and partitions > chain.partitions_at_most:
        culprits = found.on_cpu or [culprit for take in found.takes for culprit in take.rejected]
        message = f"makes {counted(partitions, 'partition')}, at most {chain.partitions_at_most} allowed"
        yield "partitions-at-most", message + ("; blocked by" if culprits else ""), culprits


def _what_is_left(found: Delegation) -> str:
    dropped = f"; the delegate's limits drop {counted(found.dropped, 'supported node')}"
    return (dropped if found.dropped else "") + ("; blocked by" if found.on_cpu else "")
