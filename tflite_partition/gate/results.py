"""What the gate found."""

from collections.abc import Sequence
from typing import NamedTuple

BREACH, IMPROVED, CHANGED = "breach", "improved", "changed"  # kinds of finding
NEW, VANISHED, UNCHECKED = "new", "vanished", "unchecked"
BASELINE = "baseline"  # the policy of every finding that comes from it


class Culprit(NamedTuple):
    """The nodes of one op that a finding is about."""

    op: str
    nodes: Sequence[tuple[int, int]]  # (subgraph, node)
    why: str = ""


class Finding(NamedTuple):
    kind: str
    policy: str  # as its flag and its key are spelt
    message: str  # the culprits complete it
    culprits: Sequence[Culprit] = ()
    chain: str | None = None


class Result(NamedTuple):
    path: str
    findings: Sequence[Finding] = ()
    error: str | None = None

    @property
    def breaches(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.kind == BREACH]

    @property
    def status(self) -> str:
        """passed, failed, error, vanished or unchecked."""
        kinds = {finding.kind for finding in self.findings}
        if self.error is not None:
            return "error"
        if BREACH in kinds:
            return "failed"
        return next(iter(kinds & {VANISHED, UNCHECKED}), "passed")
