"""Which rules have had a case on each side, among the cases on which we and the runtime agree."""

from collections.abc import Collection, Iterator

from tflite_partition.delegates.plan import Plan
from tflite_partition.delegates.rule import RuleBook, op_key


class Coverage:
    def __init__(self) -> None:
        self.books: dict[str, RuleBook] = {}
        self.taken: set[tuple[str, str]] = set()  # (delegate, op)
        self.broken: set[tuple[str, str]] = set()  # (delegate, rule id)

    def add(self, plan: Plan) -> None:
        for outcome in plan.outcomes:
            name = outcome.delegate.name
            if name == "flex" or outcome.refused:
                continue
            self.books[name] = outcome.delegate.rules
            for offer in outcome.offers.values():
                for node in offer.scope.nodes:
                    reason = offer.reasons.get(node.index)
                    if reason:
                        self.broken.add((name, reason.rule))
                    else:
                        self.taken.add((name, op_key(node)))

    def gaps(self, only_ops: Collection[str] = ()) -> Iterator[str]:
        for name, book in self.books.items():
            ops = {op: rules for op, rules in book.ops.items() if not only_ops or op in only_ops}
            taken = {op for op in ops if (name, op) in self.taken}
            passed = {rule.id for op in taken for rule in (*ops[op], *book.every_op)}
            rules = {rule.id for own in ops.values() for rule in (*own, *book.every_op)}
            reasons = rules | {rule for rule, _ in book.afterwards}
            for title, missing in (
                ("ops that no case has on the delegate", ops.keys() - taken),
                ("rules that no case passes", rules - passed),
                ("rules that no case breaks", {rule for rule in reasons if (name, rule) not in self.broken}),
            ):
                if missing:
                    yield f"{name}: {title} ({len(missing)}): {', '.join(sorted(missing))}"
