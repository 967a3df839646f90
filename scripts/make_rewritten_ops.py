"""Write the list from which a report knows what `fix` has rewrites for, without loading them."""

from pathlib import Path

from tflite_partition.analysis import fix_advice
from tflite_partition.rewrite.catalog import REWRITES
from tflite_partition.rewrite.flex.lists import LIST_OPS
from tflite_partition.rewrite.rule import ANY_OP

_ALSO_CURED = {"wrong-repeated-input", "wrong-quantized-rows"}  # by rewrites not reserved for them


def entries() -> set[str]:
    lists = {f"Flex{name if 'TensorList' in name else f'TensorList{name}'}" for name in LIST_OPS}
    others = {name for rule in REWRITES for name in ([rule.cures] if rule.cures else rule.ops)}
    return (lists | others | _ALSO_CURED) - {ANY_OP}


if __name__ == "__main__":
    lines = ["# Written by `python -m scripts.make_rewritten_ops`.", *sorted(entries()), ""]
    Path(fix_advice.TABLE).write_text("\n".join(lines), "utf-8")
