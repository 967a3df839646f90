"""`manifest.json`, which is all that a program needs to run the parts as a chain."""

import json
from typing import Any

from tflite_partition.cut.split.parts import Chain, Link, Split
from tflite_partition.cut.submodel.section import Section
from tflite_partition.formatting import ranges
from tflite_partition.graph.model import Tensor

FILE_NAME = "manifest.json"
VERSION = 1
_VERSION_KEY = "manifest_version"


def manifest_text(split: Split) -> str:
    manifest = {
        _VERSION_KEY: VERSION,
        "parts": [{"file": part.file, "needs_flex": part.model.needs_flex} for part in split.parts],
        "signatures": {entry.key: _signature(split, entry) for entry in split.original.entries},
    }
    return json.dumps(manifest, indent=2) + "\n"


def _signature(split: Split, entry: Section) -> dict[str, Any]:
    chain: Chain = split.chains[entry.subgraph]
    tensors = split.original.preparer.subgraph(entry.subgraph).tensors
    return {
        "inputs": {name: chain.names[tensor] for name, tensor in entry.inputs},
        "outputs": {name: chain.names[tensor] for name, tensor in entry.outputs},
        "steps": [_step(link) for link in chain.links],
        "tensors": {name: _tensor(tensors[index]) for index, name in chain.names.items()},
    }


def _step(link: Link) -> dict[str, Any]:
    section = link.section
    return {
        "file": link.part.file,
        "signature": section.key,
        "subgraph": link.place,
        "inputs": [name for name, _ in section.inputs],
        "outputs": [name for name, _ in section.outputs],
        "delegates": [delegate for delegate in link.step.delegates if delegate],
        "nodes": ranges(section.nodes),
    }


def _tensor(tensor: Tensor) -> dict[str, Any]:
    return {"index": tensor.index, "type": tensor.type, "shape": tensor.shape_signature}


def listed_files(path: str) -> set[str]:
    """The files of the split whose manifest this is, or none if the file is something else."""
    try:
        with open(path, "rb") as file:
            manifest = json.load(file)
        if manifest[_VERSION_KEY] != VERSION:
            return set()
        return {FILE_NAME, *(part["file"] for part in manifest["parts"])}
    except (OSError, ValueError, LookupError, TypeError, RecursionError):
        return set()
