"""Writing a split's parts and manifest into a folder, all at once or not at all."""

import json
import os
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from tflite_partition.cut.split.parts import Chain, Link, Part, Split
from tflite_partition.cut.submodel.build import write_submodel
from tflite_partition.cut.submodel.section import Section
from tflite_partition.errors import ConfigError, ModelError
from tflite_partition.format.save import Saved
from tflite_partition.formatting import ranges
from tflite_partition.graph.model import Tensor

# `manifest.json`, which is all that a program needs to run the parts as a chain.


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


# Writing a split's parts and manifest.


def file_names(split: Split) -> list[str]:
    return [*(part.file for part in split.parts), FILE_NAME]


def write_split(split: Split, folder: str) -> list[Saved]:
    """Return what was written for each part."""
    written, carrier = [], _carrier(split)
    for part in split.parts:
        with open(os.path.join(folder, part.file), "xb") as file:
            written.append(write_submodel(split.original, part.model, file, takes_extras=part is carrier))
    with open(os.path.join(folder, FILE_NAME), "x", encoding="ascii", newline="\n") as text:
        text.write(manifest_text(split))
    return written


def _carrier(split: Split) -> Part:
    """Labels go to the last part that gives one of the model's outputs."""
    outputs, links = set(split.original.model.subgraphs[0].outputs), split.chains[0].links
    giving = [link for link in links if not outputs.isdisjoint(link.step.stretch.outputs)]
    return (giving or links)[-1].part


# Putting a split's files into a folder all at once, or not at all.


@contextmanager
def atomic_folder(path: str, files: Sequence[str], is_input: Callable[[str], bool]) -> Iterator[str]:
    """Yield a temporary folder, whose `files` move to `path` if the block ends without an error.

    An earlier split there is replaced. Every other file stays, the input above all.
    """
    target = os.path.realpath(path)
    try:
        if os.path.isdir(target):
            earlier = _earlier_split(path, files, is_input)
            with _temporary_in(target) as temporary:
                yield temporary
                _exchange(target, temporary, earlier, files)
        elif os.path.exists(target):
            raise ConfigError(f"{path} is a file; name a folder for the parts")
        else:
            top = _first_missing(target)
            with _temporary_in(os.path.dirname(top)) as temporary:
                inner = os.path.normpath(os.path.join(temporary, os.path.relpath(target, top)))
                os.makedirs(inner, exist_ok=True)
                yield inner
                os.rename(temporary, top)
    except OSError as error:
        raise ModelError(f"cannot write {path}: {error.strerror or error}") from None


def _first_missing(path: str) -> str:
    while not os.path.lexists(parent := os.path.dirname(path)) and parent != path:
        path = parent
    return path


@contextmanager
def _temporary_in(parent: str) -> Iterator[str]:
    temporary = os.path.join(parent, f".tflite-partition-{os.urandom(6).hex()}.tmp")
    os.mkdir(temporary)  # unlike mkdtemp, with the permissions of any other new folder
    try:
        yield temporary
    finally:
        shutil.rmtree(temporary, ignore_errors=True)


def _earlier_split(folder: str, files: Sequence[str], is_input: Callable[[str], bool]) -> list[str]:
    """The files to replace, the manifest first. Refuse if any other would be written over."""
    present = set(os.listdir(folder))
    listed = listed_files(os.path.join(folder, FILE_NAME)) & present
    earlier = {name for name in listed if os.path.isfile(os.path.join(folder, name))}
    earlier = {name for name in earlier if name == FILE_NAME or name.endswith(".tflite")}
    for name in sorted(earlier.union(files)):
        path = os.path.join(folder, name)
        if is_input(path):
            raise ConfigError(f"{path} is an input, and the parts would replace it; name another folder")
        if os.path.lexists(path) and name not in earlier:
            raise ConfigError(
                f"{path} is not from an earlier split and would be replaced; name another folder"
            )
    return sorted(earlier, key=lambda name: name != FILE_NAME)


def _exchange(folder: str, temporary: str, earlier: Sequence[str], files: Sequence[str]) -> None:
    """The folder itself stays: it may be a mount point, or the working folder.

    The old manifest leaves first and the new one comes last, so a manifest never lists the wrong parts.
    """
    moves = [(os.path.join(folder, name), os.path.join(temporary, f"old-{name}")) for name in earlier]
    arriving = sorted(files, key=lambda name: name == FILE_NAME)
    moves += [(os.path.join(temporary, name), os.path.join(folder, name)) for name in arriving]
    done = []
    try:
        for move in moves:
            os.rename(*move)
            done.append(move)
    except BaseException:
        for before, after in reversed(done):
            os.rename(after, before)
        raise
