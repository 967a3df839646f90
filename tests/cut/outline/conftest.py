from typing import NamedTuple

import pytest

from scripts.check_rewrites import judge
from tflite_partition.format.load.sources import load_one
from tflite_partition.graph.model import Model


class Outlined(NamedTuple):
    original: Model
    result: Model
    said: str

    def ops(self, subgraph=0):
        return [node.name for node in self.result.subgraphs[subgraph].nodes]

    def verdict(self):
        """What the real runtime finds, on the CPU kernels and with XNNPACK."""
        kind, detail = judge(self.original, self.result)
        return kind if kind == "identical" and detail.endswith("and with XNNPACK") else detail


@pytest.fixture
def outline(run_cli, tmp_path):
    def write(model, *arguments):
        source, target = tmp_path / "in.tflite", tmp_path / "out.tflite"
        source.write_bytes(model if isinstance(model, bytes) else model.pack())
        run = run_cli(source, *arguments, "-o", target)
        assert run.status == 0, run.err
        return Outlined(load_one(str(source)), load_one(str(target)), run.err)

    return write
