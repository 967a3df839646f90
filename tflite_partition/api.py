"""The public Python functions. docs/python-api.md describes them."""

import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from io import BytesIO
from typing import TYPE_CHECKING, Any, NamedTuple

from tflite_partition.analysis.entry import model_entry
from tflite_partition.analysis.invocation import Invocation
from tflite_partition.analysis.report import Report
from tflite_partition.atomic import is_same_file
from tflite_partition.delegates.chain import Options, apply_chain
from tflite_partition.delegates.registry import resolve_chain
from tflite_partition.errors import ConfigError, ModelError
from tflite_partition.facts.input_shapes import resolve_input_shapes, with_input_shapes
from tflite_partition.facts.runtime_versions import parse_runtime
from tflite_partition.format.load.sources import load_one, split_member
from tflite_partition.format.load.validate import check_lazy_fields
from tflite_partition.format.save.external import weight_files_beside
from tflite_partition.format.save.target import model_file
from tflite_partition.formatting import counted, printable
from tflite_partition.graph.model import Model
from tflite_partition.partitioner.subsets import NodeSubset
from tflite_partition.render.verdict import verdict_line
from tflite_partition.verification.results import Verification

if TYPE_CHECKING:
    from tflite_partition.rewrite.request import FixRequest
    from tflite_partition.rewrite.result import FixResult
    from tflite_partition.verification.verified_fix import VerifiedFix

DelegateName = str | os.PathLike[str]
ModelSource = str | os.PathLike[str] | bytes | bytearray | memoryview


class Reason(NamedTuple):
    """Why a delegate leaves a node: a rule's id, its sentence, and what was found in the model."""

    rule: str
    sentence: str
    found: str


class Partition:
    """What a chain of delegates does to a model. `partition` makes it."""

    def __init__(self, report: Report) -> None:
        self._report, self._plan = report, report.plan

    def __repr__(self) -> str:
        return f"<Partition of {self._plan.model.path!r}: {printable(verdict_line(self._report))}>"

    @property
    def refused(self) -> dict[str, str]:
        """The delegates that the runtime will not apply, each with the reason."""
        return {each.delegate.name: each.refused for each in self._plan.outcomes if each.refused}

    def subsets(self, subgraph: int = 0) -> tuple[NodeSubset, ...]:
        """A subgraph's NodeSubsets, in execution order."""
        return tuple(self._plan.subsets[_checked(subgraph, len(self._plan.subsets), "subgraph")])

    def reasons(self, node: int, subgraph: int = 0) -> dict[str, Reason]:
        """Why each delegate that was offered the node left it."""
        subgraphs = self._plan.model.subgraphs
        nodes = subgraphs[_checked(subgraph, len(subgraphs), "subgraph")].nodes
        found = self._plan.reasons(subgraph, [_checked(node, len(nodes), "node")])[node]
        return {delegate: Reason(**each.to_dict()) for delegate, each in found}

    def to_dict(self) -> dict[str, Any]:
        """The model's entry in the JSON report."""
        return model_entry(self._report)


class Fixed:
    """A fixed model. `fix` makes it."""

    def __init__(
        self, result: "FixResult", request: "FixRequest", checked: "VerifiedFix | None" = None
    ) -> None:
        self._result, self._request, self._checked = result, request, checked

    def __repr__(self) -> str:
        result = self._result
        what = counted(len(result.changes), "kind") + " of rewrite" if self.changed else "a copy"
        verdict = printable(verdict_line(Report.of(result.after)))
        return f"<Fixed {result.before.model.path!r}, {what}: {verdict}>"

    @property
    def changed(self) -> bool:
        """False where no rewrite gains anything, so that the result is a copy."""
        return self._result.draft is not None

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a .tflite file or a C array, whole or not at all. Weights in other files are copied too."""
        model, target = self._result.before.model, os.fspath(path)
        if is_same_file(split_member(model.path)[0], target):
            raise ConfigError(f"{target} is the original; choose another name for the result")
        with (
            weight_files_beside(model, model.external_files, target),
            model_file(target, model.c_names) as file,
        ):
            self._result.write(file)

    def to_bytes(self) -> bytes:
        file = BytesIO()
        self._result.write(file)
        return file.getvalue()

    def to_dict(self) -> dict[str, Any]:
        """What `fix --format json` prints, but for `output`."""
        from tflite_partition.analysis.fix_summary import FixSummary

        checked = self._checked
        summary = FixSummary(self._result, self._request, checked.problems if checked else ())
        return summary.to_dict() | {"verification": checked.to_dict() if checked else None}


AnyModel = Model | Fixed | ModelSource


def load(source: AnyModel) -> Model:
    """Load a model from a path (`bundle.task::member.tflite` too) or from a file's bytes."""
    if isinstance(source, Model):
        return source
    if isinstance(source, Fixed):
        original, fixed = source._result.before.model, load_one(source.to_bytes())
        path = original.path if fixed.external_files else fixed.path  # its weights are beside the original
        return fixed._replace(path=path, c_names=original.c_names)
    return load_one(os.fspath(source) if isinstance(source, str | os.PathLike) else bytes(memoryview(source)))


def partition(
    model: AnyModel,
    delegates: DelegateName | Iterable[DelegateName] = (),
    *,
    max_partitions: int | None = None,
    min_nodes: int | None = None,
    preserve_order: bool = False,
    input_shapes: Mapping[str, Sequence[int]] | None = None,
    batch: int | None = None,
) -> Partition:
    """Apply delegates in order, named as for `-d`. With none: `flex`, then `xnnpack`."""
    if min(max_partitions or 0, min_nodes or 0) < 0:
        raise ConfigError("max_partitions and min_nodes cannot be negative")
    chain = resolve_chain(_names(delegates))
    options = Options(max_partitions, min_nodes, preserve_order)
    loaded, typed = load(model), _shape_words(input_shapes, batch)
    shapes = resolve_input_shapes(loaded, typed, batch)
    plan = apply_chain(with_input_shapes(loaded, shapes), chain, options)
    return Partition(Report(plan, options, Invocation(None, typed, batch, shapes, loaded)))


def fix(
    model: AnyModel,
    delegates: DelegateName | Iterable[DelegateName] = (),
    *,
    allow: str | Iterable[str] = (),
    input_shapes: Mapping[str, Sequence[int]] | None = None,
    batch: int | None = None,
    oldest_runtime: str | None = None,
    max_arena: int | None = None,
    verify: bool = True,
    inputs: str | os.PathLike[str] | None = None,
) -> Fixed:
    """Remove Flex ops and what the delegates refuse, as the command `fix` does."""
    from tflite_partition.rewrite.fixing import fix_model
    from tflite_partition.rewrite.request import make_request
    from tflite_partition.verification.verified_fix import verified_fix

    loaded = load(model)
    check_lazy_fields(loaded)
    shapes = _shape_words(input_shapes, batch)
    release = None if oldest_runtime is None else parse_runtime(oldest_runtime)
    request = make_request(loaded, _names(delegates), _names(allow), shapes, batch, release, max_arena)
    if not verify:
        return Fixed(fix_model(loaded, request), request)
    checked = verified_fix(loaded, request, None if inputs is None else os.fspath(inputs))
    if checked.verdict and checked.verdict.kind == "different":
        raise ModelError(f"verification failed: {checked.verdict.detail}")
    return Fixed(checked.result, checked.request, checked)


def verify(
    model: AnyModel,
    delegates: DelegateName | Iterable[DelegateName] = (),
    *,
    inputs: str | os.PathLike[str] | None = None,
    against: AnyModel | None = None,
) -> Verification:
    """Run a model on each delegate, and compare its outputs, as the command `verify` does."""
    from tflite_partition.verification.against import compare_files
    from tflite_partition.verification.reference import given_inputs
    from tflite_partition.verification.targets import Verifier

    loaded, names = load(model), _names(delegates)
    check_lazy_fields(loaded)
    chain = resolve_chain(names) if names or against is None else []
    path = None if inputs is None else os.fspath(inputs)
    with closing(Verifier()) as verifier:
        if against is None:
            return verifier.verify(loaded, chain, given_inputs(path, loaded) if path else None)
        return compare_files(verifier, loaded, load(against), chain, path)


def _shape_words(input_shapes: Mapping[str, Sequence[int]] | None, batch: int | None) -> list[str]:
    """As `--input-shape` takes them."""
    if batch is not None and batch < 1:
        raise ConfigError("batch must be at least 1")
    return [f"{name}={','.join(map(str, sizes))}" for name, sizes in (input_shapes or {}).items()]


def _names(given: DelegateName | Iterable[DelegateName]) -> list[str]:
    return [os.fspath(name) for name in ([given] if isinstance(given, str | os.PathLike) else given)]


def _checked(index: int, count: int, what: str) -> int:
    if not 0 <= index < count:
        raise IndexError(f"there is no {what} {index}")
    return index
