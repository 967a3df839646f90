"""Near `ulimit -v`, a run ends with a sentence."""

import os
import subprocess
import sys

import pytest

from tests.support.model_builder import ModelBuilder

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads the process's size from /proc")

LIMITED = """
import resource, sys
from tflite_partition.cli import main, memory, report
import tflite_partition.delegates.xnnpack, tflite_partition.render.json

size = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (size + (int(sys.argv[1]) << 20),) * 2)
{}
main(sys.argv[2:])
"""
GREEDY = """
def fill(job, model):
    chain = None
    try:
        while True:
            chain = (chain, [], sum(range(100)))  # a bare loop allocates far faster than the loader
    except MemoryError:
        print("room" if memory.has_room(1 << 20) else "none", file=sys.stderr)
        raise

report._report = fill
"""


def limited(spare_mib, *arguments, setup=""):
    command = [sys.executable, "-c", LIMITED.format(setup), str(spare_mib), *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=60)


@pytest.fixture
def model(tmp_path):
    builder = ModelBuilder()
    builder.main.outputs = [builder.main.apply("ABS", [builder.main.input([1])])]
    (tmp_path / "m").write_bytes(builder.pack())
    return tmp_path / "m"


def test_the_error_comes_while_there_is_room_to_handle_it(model):
    run = limited(24, model, model, "--format", "json", setup=GREEDY)
    assert run.returncode == 3
    assert run.stderr == f"room\nerror: {model}: there is not enough memory for this model\n" * 2


def test_workers_run_with_little_room(model):
    run = limited(20, model, model, "-j2", "--format", "json")
    assert (run.returncode, run.stderr) == (0, "")


def test_a_writer_without_room_for_numpy_leaves_nothing(model):
    setup = "import os; os.replace = lambda *paths: __import__('numpy')"
    run = limited(60, model, "-o", model.parent / "new.tflite", setup=setup)
    assert (run.returncode, run.stderr) == (3, "error: there is not enough memory\n")
    assert os.listdir(model.parent) == ["m"]
