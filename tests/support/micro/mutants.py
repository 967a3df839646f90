"""The seeds after one change each. The oracle is asked about a few for each verdict of ours."""

from collections import Counter
from collections.abc import Collection, Iterator
from random import Random

from tests.support.micro.answers import micro_plan
from tests.support.micro.seeds import EDGES, seeds
from tests.support.rules.mutations import mutations_of
from tests.support.rules.syntax import Line
from tests.support.sweep.notation import build
from tflite_partition.errors import ModelError

_TYPES = [f"data {type}" for type in "f16 f64 i8 u8q i16q i32 u32 i64 bool".split()]  # noqa: SIM905
_REFUSED, _TAKEN = 1, 8  # cases for each seed: of each failure, and of those that we take to run


def named_cases(seed: int, tries: int, ops: Collection[str] = ()) -> Iterator[tuple[str, str]]:
    """(name, text). Every op is tried in every type; `tries` other mutations are drawn for each seed."""
    yield from ((name, text) for name, text in EDGES.items() if not ops or text.split()[0] in ops)
    seen: set[str] = set()
    for text in seeds():
        op, counts = text.split()[0], Counter[str]()
        if ops and op not in ops:
            continue
        start = f"{op} {Line(text).nodes[0].outputs[0].type}"
        yield start, text
        names = sorted(mutations_of(Line(text).nodes[0]))
        drawn = Random(f"{seed} {text}").sample(names, min(tries, len(names)))
        for name in (*(_TYPES if "f32" in text else ()), *drawn):
            line = Line(text)
            try:
                mutations_of(line.nodes[0])[name](line, line.nodes[0])
                failures = micro_plan(build(mutant := str(line))).failures
            except (LookupError, ValueError, TypeError, AttributeError, StopIteration, ModelError):
                continue  # the change does not apply, or the builder cannot write it
            verdict = failures[0].id if failures else ""
            if mutant not in seen and (name in _TYPES or counts[verdict] < (_REFUSED if verdict else _TAKEN)):
                seen.add(mutant)
                counts[verdict] += name not in _TYPES
                yield f"{start}, {name}", mutant
