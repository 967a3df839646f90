"""Write the table from which a report knows what `fix` has rewrites for, without loading them."""

from pathlib import Path

from tflite_partition.analysis.rewritten import TABLE
from tflite_partition.rewrite.catalog import REWRITES
from tflite_partition.rewrite.flex.lists import LIST_OPS
from tflite_partition.rewrite.rule import ANY_OP

_ALSO_CURES = {"distinct-inputs": "wrong-repeated-input"}  # a fix that is not reserved for its hazard


def entries() -> dict[str, bool]:
    """Each op or hazard, and whether one of its rewrites needs static shapes."""
    found = {f"Flex{name if 'TensorList' in name else f'TensorList{name}'}": False for name in LIST_OPS}
    for fix in REWRITES:
        hazard = fix.cures or _ALSO_CURES.get(fix.id)
        for name in [hazard] if hazard else set(fix.ops) - {ANY_OP}:
            found[name] = found.get(name, False) or not fix.resizable
    return found


if __name__ == "__main__":
    lines = [f"{name}{' static' * is_static}\n" for name, is_static in sorted(entries().items())]
    Path(TABLE).write_text("# Written by `python -m scripts.make_rewritten_ops`.\n" + "".join(lines), "utf-8")
