"""The jobs that compare a chain of parts, or an extract, with the original."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from os.path import abspath, join
from tempfile import TemporaryDirectory

from tflite_partition.atomic import atomic_file
from tflite_partition.cut.extract import Extract
from tflite_partition.cut.split.parts import Split
from tflite_partition.cut.submodel.build import Submodel
from tflite_partition.cut.submodel.section import Ports, Section, tensors_of
from tflite_partition.draft.freeze import freeze
from tflite_partition.draft.read import draft_of
from tflite_partition.format.load.sources import load_one
from tflite_partition.format.save import save
from tflite_partition.verification.job import Call, Job, SignatureTrial, Wires, as_file, needs_flex


def split_job(split: Split, original_path: str, folder: str) -> Job:
    trials, of_parts = [], {part.file: _calls(join(folder, part.file), part.model) for part in split.parts}
    for entry in split.original.entries:
        links = split.chains[entry.subgraph].links
        calls = [of_parts[link.part.file][link.place] for link in links]
        original = Call(original_path, entry.subgraph, _wires(entry.inputs), _wires(entry.outputs))
        trials.append(SignatureTrial(_label(entry), original, tuple(calls)))
    return Job(tuple(trials), needs_flex(split.original.model))


@contextmanager
def extract_job(extract: Extract, path: str) -> Iterator[Job]:
    """The extract is fed with the values that its inputs have inside the original."""
    entry, section = extract.entry, extract.section
    watched = tuple(port for port in section.inputs if port[1] in section.fed) + section.outputs
    inner = sorted(set(tensors_of(watched)).difference(tensors_of(entry.outputs)))
    has_flex = entry.subgraph in extract.original.flex_subgraphs  # LiteRT runs any other signature
    with ExitStack() as files:
        source = files.enter_context(as_file(extract.original.model))
        if inner and has_flex:  # the delegate keeps to itself what is no output
            source = _with_outputs(source, entry.subgraph, inner, files.enter_context(TemporaryDirectory()))
        original = Call(source, entry.subgraph, _wires(entry.inputs), _wires(watched))
        trial = SignatureTrial(_label(entry), original, tuple(_calls(path, extract.model)))
        yield Job((trial,), has_flex, reads_inner_tensors=bool(inner) and not has_flex)


def _with_outputs(source: str, subgraph: int, tensors: list[int], folder: str) -> str:
    """Return the path of a copy in which these tensors are outputs too."""
    draft, path = draft_of(load_one(source)), join(folder, "model.tflite")
    graph = draft.graphs[subgraph]
    graph.outputs += [graph.listed[tensor] for tensor in tensors]
    with atomic_file(path) as file:
        save(draft, file)
    return path


def _label(entry: Section) -> str:
    return f"signature {entry.key!r}"


def _wires(ports: Ports) -> Wires:
    """Named by the original's indices, which both sides know."""
    return tuple({f"tensor {tensor}": tensor for _, tensor in ports}.items())


def _calls(path: str, part: Submodel) -> list[Call]:
    """One for each section."""
    calls = []
    for section, signature in zip(part.sections, freeze(part.draft).model.signatures, strict=True):
        inputs, outputs = (
            tuple({f"tensor {old}": new for (_, old), (_, new) in zip(*sides, strict=True)}.items())
            for sides in ((section.inputs, signature.inputs), (section.outputs, signature.outputs))
        )
        calls.append(Call(abspath(path), signature.subgraph, inputs, outputs))
    return calls
