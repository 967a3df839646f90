"""The jobs that compare a chain of parts, or an extract, with the original."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from os.path import abspath, join
from tempfile import TemporaryDirectory

from tflite_partition.atomic import atomic_file
from tflite_partition.format.load.sources import load_one
from tflite_partition.transforms.edition import Edition
from tflite_partition.transforms.excerpt.contents import Contents, gather
from tflite_partition.transforms.excerpt.section import Ports, Section, tensors_of
from tflite_partition.transforms.extract.cut import Extract
from tflite_partition.transforms.split.parts import Split
from tflite_partition.verify.job import Call, Job, Trial, Wires, as_file, needs_flex


def split_job(split: Split, original_path: str, folder: str) -> Job:
    trials = []
    for entry in split.original.entries:
        links = split.chains[entry.subgraph].links
        calls = [_call(join(folder, link.part.file), link.part.contents, link.place) for link in links]
        original = Call(original_path, entry.subgraph, _wires(entry.inputs), _wires(entry.outputs))
        trials.append(Trial(_label(entry), original, tuple(calls)))
    return Job(tuple(trials), needs_flex(split.original.model))


@contextmanager
def extract_job(extract: Extract, path: str) -> Iterator[Job]:
    """The extract is fed with the values that its inputs have inside the original."""
    entry, section = extract.entry, extract.section
    watched = tuple(port for port in section.inputs if port[1] in section.fed) + section.outputs
    inner = sorted(set(tensors_of(watched)).difference(tensors_of(entry.outputs)))
    has_flex = gather(extract.original, [entry]).needs_flex  # LiteRT runs a signature that reaches no Flex op
    with ExitStack() as files:
        source = files.enter_context(as_file(extract.original.model))
        if inner and has_flex:  # the delegate keeps to itself what is no output
            source = _with_outputs(source, entry.subgraph, inner, files.enter_context(TemporaryDirectory()))
        original = Call(source, entry.subgraph, _wires(entry.inputs), _wires(watched))
        trial = Trial(_label(entry), original, (_call(path, extract.contents, 0),))
        yield Job((trial,), has_flex, reads_inner_tensors=bool(inner) and not has_flex)


def _with_outputs(source: str, subgraph: int, tensors: list[int], folder: str) -> str:
    """Return the path of a copy in which these tensors are outputs too."""
    model, path = load_one(source), join(folder, "model.tflite")
    edition = Edition(model)
    prefix = edition.prefix
    outputs = prefix.vector("i", [*model.subgraphs[subgraph].outputs, *tensors])
    edition.entries("subgraphs")[subgraph] = prefix.rebuilt(
        prefix.root["subgraphs"][subgraph], outputs=outputs
    )
    with atomic_file(path) as file:
        edition.write(file)
    return path


def _label(entry: Section) -> str:
    return f"signature {entry.key!r}"


def _wires(ports: Ports) -> Wires:
    """Named by the original's indices, which both sides know."""
    return tuple({f"tensor {tensor}": tensor for _, tensor in ports}.items())


def _call(path: str, contents: Contents, place: int) -> Call:
    section, numbers = contents.sections[place], contents.graphs[place].tensors
    inputs, outputs = (
        tuple((wire, numbers[tensor]) for wire, tensor in _wires(ports))
        for ports in (section.inputs, section.outputs)
    )
    return Call(abspath(path), place, inputs, outputs)
