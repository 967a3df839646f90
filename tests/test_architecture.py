import ast
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

import tflite_partition
from tflite_partition.delegates.registry import BUILT_IN

PACKAGE = Path(tflite_partition.__file__).parent
LAYERS = [
    "version", "errors", "formatting", "atomic", "toml_file", "graph", "ops", "facts", "draft",
    "format", "partitioner", "delegates", "cost", "cut", "rewrite", "analysis", "verification", "gate",
    "render",
    "api", "cli",
    "__init__", "__main__",
]  # fmt: skip
ONLY_IMPORTED_BY = {
    "click": {"cli"},
    "rich": {"cli", "render"},
    "tflite_partition.format.flatbuffer": {"format"},
    "ai_edge_litert": {"verification"},
    "scripts": set(),
    "tests": set(),
}


def imports():
    for path in PACKAGE.rglob("*.py"):
        layer = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                yield from ((path, layer, prefix + alias.name) for alias in node.names)


def test_imports_go_one_way():
    for path, layer, name in imports():
        if name.startswith("tflite_partition."):
            assert LAYERS.index(name.split(".")[1]) <= LAYERS.index(layer), f"{path} imports {name}"
        for guarded, layers in ONLY_IMPORTED_BY.items():
            assert layer in layers or not f"{name}.".startswith(f"{guarded}."), f"{path} imports {name}"


def test_no_two_classes_share_a_name():
    trees = (ast.parse(path.read_text("utf-8")) for path in PACKAGE.rglob("*.py"))
    names = Counter(node.name for tree in trees for node in ast.walk(tree) if isinstance(node, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1] == []


@pytest.mark.parametrize(("format_name", "unneeded"), [("text", "rich.progress"), ("json", "rich")])
def test_a_report_in_a_pipe_imports_nothing_heavy(models, format_name, unneeded):
    # A text report on a model with blockers runs `fix`.
    arguments = [
        models / ("cnn_flex.tflite" if format_name == "json" else "cnn_float.tflite"),
        "--format",
        format_name,
    ]
    command = [sys.executable, "-X", "importtime", "-m", "tflite_partition", *arguments]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    imported = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "click" in imported
    assert not imported & {"numpy", "flatbuffers", "tflite", unneeded, "ai_edge_litert", "multiprocessing"}


@pytest.mark.parametrize("delegate", ["flex", "xnnpack", "gpu", "ethos-u55"])
def test_a_report_imports_no_other_target(models, delegate):
    program = """import atexit, sys
atexit.register(lambda: print(*sys.modules, file=sys.stderr))
import tflite_partition.cli
tflite_partition.cli.main()"""
    command = [sys.executable, "-c", program, models / "cnn_int8.tflite", "-d", delegate, "--format", "json"]
    imported = subprocess.run(command, capture_output=True, text=True, check=True).stderr.split()
    targets = {
        folder for folder, _ in BUILT_IN.values() if f"tflite_partition.delegates.{folder}" in imported
    }
    assert targets == {"flex", BUILT_IN[delegate][0]}
    assert not [name for name in imported if name.endswith((".c_array", ".c_source"))]
