"""The Flex delegate, which runs Select TF ops."""

from tflite_partition.delegates.delegate import Delegate
from tflite_partition.delegates.profile import FLEX
from tflite_partition.delegates.rule import Finding, RuleBook, finding
from tflite_partition.delegates.scope import Scope

NOT_FLEX = finding("not-flex", 'The op is a custom op whose name begins with "Flex".', "it is no Flex op")


class Flex(Delegate):
    name = "flex"
    summary = "Select TF ops"
    checked_against = "TensorFlow 2.18.1"
    accuracy = "checked"
    host = "Interpreter"
    is_fallback = True
    rules = RuleBook({}, afterwards=[(NOT_FLEX.rule, NOT_FLEX.sentence)])
    profile = FLEX
    runs_on = "cpu"

    def judge(self, scope: Scope) -> dict[int, Finding]:
        return {node.index: NOT_FLEX for node in scope.nodes if not node.is_flex}
