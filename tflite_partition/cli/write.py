"""`-o NEW.tflite`: write the outlined or the reordered model, and say what was written."""

import os
from collections.abc import Callable, Iterable
from functools import partial
from typing import BinaryIO, NamedTuple

from tflite_partition.analysis.reorder import best_order
from tflite_partition.atomic import atomic_file, is_same_file
from tflite_partition.cli.console import print_note, print_warning
from tflite_partition.cli.destination import Destination
from tflite_partition.cli.verdict import NotVerified, require_identical
from tflite_partition.delegates.chain import Options
from tflite_partition.delegates.plan import Plan
from tflite_partition.errors import ConfigError, ModelError
from tflite_partition.format.load.sources import STDIN, load_one, split_member
from tflite_partition.formatting import counted
from tflite_partition.graph.model import Model
from tflite_partition.render.formats import View
from tflite_partition.transforms.edition import write_copy
from tflite_partition.transforms.outline.differences import differences
from tflite_partition.transforms.outline.layout import lay_out
from tflite_partition.transforms.outline.write import write_outline
from tflite_partition.transforms.reorder import write_reordered
from tflite_partition.transforms.weight_files import weight_files_beside
from tflite_partition.verify.job import as_file, same_entry_points

_MOST_DIFFERENCES = 12


class _Result(NamedTuple):
    write: Callable[[BinaryIO], None]
    summary: str  # completes "Wrote NEW.tflite: "
    differences: list[str]


def write_model(
    plan: Plan, options: Options, output: str, *, reorder: bool, composite_name: str | None, verify: bool
) -> int:
    model = plan.model
    _check_usage(model, output, reorder, composite_name, verify)
    try:
        result = _reordered(plan, options) if reorder else _outlined(plan, composite_name)
        with weight_files_beside(model, output) as notes, atomic_file(output) as file:
            result.write(file)
            file.flush()
            if os.path.isfile(file.name):
                written = _read_back(file.name)
                notes += [_verified(model, written)] if verify else []
                del written  # Windows renames no file that is mapped
    except NotVerified as failure:
        return failure.report()
    except ModelError as error:
        raise ModelError(f"{model.path}: {error}; nothing was written") from None
    print_note(f"Wrote {output}: {result.summary}.")
    for difference in result.differences[:_MOST_DIFFERENCES]:
        print_warning(f"the outline differs from the partition in {difference}")
    if more := len(result.differences[_MOST_DIFFERENCES:]):
        print_warning(f"and in {counted(more, 'more place')}")
    for note in notes:
        print_note(note)
    return 0


def print_cut(text: Callable[[View], str], warnings: Iterable[str], verdict: str | None) -> None:
    """What `split` and `extract` say once their result is in place."""
    report = Destination("text")
    report.write([text(report.view(verbose=False, one_source=True))])
    for warning in warnings:
        print_warning(warning)
    if verdict:
        print_note(verdict)


def is_input(model: Model, path: str) -> bool:
    source, _ = split_member(model.path)
    return _is_standard_input(path) if source == STDIN else is_same_file(source, path)


def check_output(model: Model, output: str, verify: bool) -> None:
    if is_input(model, output):
        raise ConfigError(f"{output} is the input; choose another name for the result")
    folder = os.path.dirname(model.path)
    if any(is_same_file(os.path.join(folder, name), output) for name in model.external_files):
        raise ConfigError(f"{output} holds the model's weights; choose another name for the result")
    if verify and os.path.exists(output) and not os.path.isfile(output):
        raise ConfigError(f"--verify reads the result back, and {output} is not a regular file")


def _check_usage(model: Model, output: str, reorder: bool, composite_name: str | None, verify: bool) -> None:
    check_output(model, output, verify)
    if composite_name is not None and reorder:
        raise ConfigError("--reorder writes no composite, so --composite-name does not go with it")
    if composite_name is not None and not (composite_name and composite_name.isprintable()):
        raise ConfigError("--composite-name needs a printable name, such as odml.npu_call")


def _is_standard_input(path: str) -> bool:
    try:
        return os.path.samestat(os.fstat(0), os.stat(path)) and os.path.isfile(path)
    except OSError:
        return False


def _copy(model: Model, why: str, found: list[str]) -> _Result:
    return _Result(partial(write_copy, model), f"a copy, because {why}", found)


def _outlined(plan: Plan, composite_name: str | None) -> _Result:
    layouts = lay_out(plan)
    found = [each for layout in layouts for each in differences(layout, plan.subsets[layout.subgraph.index])]
    bodies = [body for layout in layouts for body in layout.bodies]
    if not bodies:
        why = "no delegated node can go into a composite" if layouts else "nothing is delegated"
        return _copy(plan.model, why, found)
    nodes = sum(len(body.nodes) for body in bodies)
    summary = f"{counted(nodes, 'node')} in {counted(len(bodies), 'composite')}"
    return _Result(partial(write_outline, plan.model, layouts, composite_name), summary, found)


def _reordered(plan: Plan, options: Options) -> _Result:
    found = best_order(plan, options)
    if found is None:
        return _copy(plan.model, "there is nothing to gain by reordering", [])
    summary = (
        f"{found.delegate} takes {counted(found.after.nodes, 'node')} "
        f"in {counted(found.after.partitions, 'partition')}, "
        f"where it took {found.before.nodes:,} in {found.before.partitions:,}"
    )
    return _Result(partial(write_reordered, plan.model, found.orders), summary, [])


def _read_back(path: str) -> Model:
    """Loading reads little of a model, so damage can go unseen until its tables are moved."""
    try:
        return load_one(path)
    except ModelError:
        raise ModelError("the file is damaged, and the result would not load") from None


def _verified(model: Model, result: Model) -> str:
    if model.external_files:  # they are not yet beside the result
        result = result._replace(path=model.path)
    with as_file(model) as original, as_file(result) as path:
        return require_identical(same_entry_points(model, original, result._replace(path=path)))
