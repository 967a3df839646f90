"""The jobs that compare a chain of parts, or an extract, with the original."""

from os.path import abspath, join

from tflite_partition.rewrite.excerpt.contents import Contents, gather
from tflite_partition.rewrite.excerpt.section import Ports, Section
from tflite_partition.rewrite.extract.cut import Extract
from tflite_partition.rewrite.split.parts import Split
from tflite_partition.rewrite.verify.job import Call, Job, Trial, Wires, needs_flex


def split_job(split: Split, original_path: str, folder: str) -> Job:
    trials = []
    for entry in split.original.entries:
        links = split.chains[entry.subgraph].links
        calls = [_call(join(folder, link.part.file), link.part.contents, link.place) for link in links]
        original = Call(original_path, entry.subgraph, _wires(entry.inputs), _wires(entry.outputs))
        trials.append(Trial(_label(entry), original, tuple(calls)))
    return Job(tuple(trials), needs_flex(split.original.model))


def extract_job(extract: Extract, original_path: str, path: str) -> Job:
    """The extract is fed with the values that its inputs have inside the original."""
    entry, section = extract.entry, extract.section
    inner = tuple(port for port in section.inputs if port[1] in section.fed)
    original = Call(original_path, entry.subgraph, _wires(entry.inputs), _wires(inner + section.outputs))
    return Job(
        (Trial(_label(entry), original, (_call(path, extract.contents, 0),)),),
        gather(extract.original, [entry]).needs_flex,  # LiteRT runs a signature that reaches no Flex op
        reads_inner_tensors=bool(inner) or not set(section.outputs) <= set(entry.outputs),
    )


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
