"""Write the data files of tflite_partition/analysis/flex. Takes some minutes.

python -m scripts.flex_advice.generate_tables LITERT/tflite/converter/delegates/flex/allowlisted_flex_ops.cc
"""

import argparse
import re
import textwrap
from pathlib import Path

import tensorflow as tf

from scripts.flex_advice.recipes import RECIPES, TYPES, convert_recipe
from tflite_partition.format.load.sources import load_one

FOLDER = Path(__file__).parents[2] / "tflite_partition/analysis/flex"
HEADER = f"# Written by scripts/flex_advice/generate_tables.py with TensorFlow {tf.__version__}.\n"


def ops_by_library(allowlist_source: str) -> dict[str, list[str]]:
    sets = re.findall(r"new std::set<std::string>\(\{(.*?)\}\)", allowlist_source, re.DOTALL)
    stock, text, sentencepiece = (re.findall(r'"([^"]+)"', body) for body in sets)
    others = {name for name in dir(tf.raw_ops) if name[0].isupper()} - set(stock)
    return {"stock": stock, "tf-text": text, "sentencepiece": sentencepiece, "none": sorted(others)}


def becomes_builtin(op: str, type: str) -> bool:
    data = convert_recipe(op, type)
    return data is not None and all(node.op != "CUSTOM" for node in load_one(data).subgraphs[0].nodes)


def write_table(name: str, rows: dict[str, list[str]]) -> None:
    lines = (
        textwrap.fill(f"{key}: {' '.join(words)}", 130, subsequent_indent=" ") for key, words in rows.items()
    )
    (FOLDER / name).write_text(HEADER + "\n".join(lines) + "\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("allowlist", type=Path)
    write_table("ops_by_library.txt", ops_by_library(parser.parse_args().allowlist.read_text()))
    write_table(
        "builtin_types.txt",
        {op: [type for type in TYPES if becomes_builtin(op, type)] for op in sorted(RECIPES)},
    )


if __name__ == "__main__":
    main()
