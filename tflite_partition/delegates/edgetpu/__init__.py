"""The Edge TPU compiler. It is closed, so the rules are Coral's published constraints."""

from collections.abc import Collection

from tflite_partition.delegates.delegate import Delegate, Selection, select_largest
from tflite_partition.delegates.edgetpu.rules import RULES
from tflite_partition.delegates.evidence import partition_size
from tflite_partition.delegates.profile import NPU
from tflite_partition.delegates.rule import PARTITION_LIMIT, RuleBook, finding
from tflite_partition.delegates.rule import Finding as Finding
from tflite_partition.delegates.scope import Scope
from tflite_partition.partitioner.selection import Limits

_LATER = "Supported, but its partition was dropped: the compiler maps only the first, unless it is given -a."


class EdgeTpu(Delegate):
    name = "edgetpu"
    summary = "The compiler for Coral's Edge TPU"
    caveat = (
        "This is an upper bound from Coral's published constraints, unchecked but for five compiled models. "
        "The compiler has size limits that are not published."
    )
    static_only = True
    limits = Limits(max_partitions=1)
    rules = RuleBook(RULES)
    profile = NPU

    def select(self, scope: Scope, rejected: Collection[int], limits: Limits) -> Selection:
        """It keeps the first partitions, where a delegate keeps the largest."""
        supported = [index for index in scope.node_indices if index not in rejected]
        every = select_largest(scope, supported, limits._replace(max_partitions=None))
        if limits.max_partitions is None:
            return every
        partitions = scope.plan.preview(every.claims[0])
        kept, later = partitions[: limits.max_partitions], partitions[limits.max_partitions :]
        reasons = dict(every.reasons)
        for nodes in later:
            reasons.update(dict.fromkeys(nodes, finding(PARTITION_LIMIT, _LATER, partition_size(len(nodes)))))
        return Selection([[node for nodes in kept for node in nodes]], reasons, [*every.dropped, *later])
