"""The changes in PyTorch."""

import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import litert_torch  # type: ignore[import-not-found, unused-ignore]
import torch  # type: ignore[import-not-found, unused-ignore]

from scripts.source_changes.case import SourceCase


def _exported(function: Callable[..., Any], *samples: Any) -> Callable[[], bytes]:
    def converted() -> bytes:
        module = type("Net", (torch.nn.Module,), {"forward": lambda _, *inputs: function(*inputs)})()
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "model.tflite")
            litert_torch.convert(module.eval(), samples).export(str(path))
            return path.read_bytes()

    return converted


def cases() -> Iterator[SourceCase]:
    image, ids = torch.zeros(1, 8, 8, 4), torch.zeros(3, dtype=torch.int32)
    rows = torch.zeros(6, 8)
    yield SourceCase(
        "rank",
        "gpu",
        _exported(lambda x: x.reshape(1, 2, 4, 2, 4, 4).transpose(2, 3).reshape(4, 16, 4), image),
        _exported(lambda x: x.reshape(2, 4, 2, -1).transpose(1, 2).reshape(4, 16, 4), image),
    )
    yield SourceCase(
        "repeat-heads",
        "gpu",
        _exported(lambda k: k[:, :, None].expand(1, 8, 2, 8, 4).reshape(1, 16, 8, 4), image),
        _exported(lambda k: torch.cat([k] * 2, 2).reshape(1, 16, 8, -1), image),
    )
    yield SourceCase(
        "gather-nd",
        "gpu",
        _exported(lambda x, i: x[i], rows, ids),
        _exported(lambda x, i: (i[:, None] == torch.arange(6)).float() @ x, rows, ids),
    )
    row = torch.zeros(1, 1, 8, 4)
    yield SourceCase(
        "broadcast-to",
        "gpu",
        _exported(lambda x: x.expand(1, 3, 8, 4), row),
        _exported(lambda x: torch.cat([x] * 3, 1), row),
    )
