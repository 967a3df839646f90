import pytest

from tflite_partition.format.load.sources import load_one
from tflite_partition.verification.job import same_entry_points


@pytest.fixture
def pair(tmp_path):
    def saved(original, result):
        for name, builder in (("original", original), ("result", result)):
            (tmp_path / name).write_bytes(builder.pack())
        return load_one(str(tmp_path / "original")), load_one(str(tmp_path / "result"))

    return saved


@pytest.fixture
def job_of(pair):
    def job(original, result):
        original, result = pair(original, result)
        return same_entry_points(original, original.path, result)

    return job
