"""`tflite-partition check`: fail when models break a policy, or get worse than their baseline."""

import os
from collections.abc import Sequence
from importlib import import_module
from typing import Any

import click

from tflite_partition.atomic import atomic_file, is_same_file
from tflite_partition.cli import options
from tflite_partition.cli.batch import run_batch
from tflite_partition.cli.check_options import flag_layer, policy_options
from tflite_partition.cli.console import EXIT_BREACH, EXIT_MODEL, print_note
from tflite_partition.cli.destination import Destination, choose_destination
from tflite_partition.delegates.registry import resolve_chain
from tflite_partition.errors import ConfigError
from tflite_partition.format.load.sources import Failure, split_member
from tflite_partition.formatting import counted
from tflite_partition.gate.baseline import Baseline, format_baseline, read_baseline
from tflite_partition.gate.config import NO_CONFIG, Config, find_config, read_config
from tflite_partition.gate.judge import Gate, Judgement
from tflite_partition.gate.results import BASELINE, UNCHECKED, VANISHED, Finding, Result
from tflite_partition.gate.settings import Layer
from tflite_partition.gate.targets import Targets, is_about
from tflite_partition.render.gate import FORMATS, SUFFIXES

_NO_POLICY = (
    "there is no policy to check; give one, such as --no-flex, --require-full, --partitions-at-most N "
    "or --baseline FILE, as a flag or in tflite-partition.toml"
)
_EXIT_STATUSES = """\b
Exit status: 0 passed; 1 a breach; 2 wrong usage or configuration;
3 a model could not be read (the others are still checked)."""


@click.command(epilog=_EXIT_STATUSES)
@click.argument("paths", nargs=-1, metavar="[PATH]...")
@policy_options
@click.option("--baseline", metavar="FILE", help="Fail on what got worse since this file was written.")
@click.option("--update-baseline", is_flag=True, help="Record the models in the baseline as they are now.")
@click.option("--exclude", multiple=True, metavar="GLOB", help="Leave out these models.")
@click.option("--config", metavar="FILE", help="Read this configuration, and look for no other.")
@click.option("--no-config", is_flag=True, help="Use the flags alone.")
@options.output_format(FORMATS)
@click.option("-o", "--output", metavar="FILE", help="Write the results here, and still print them as text.")
@options.jobs
def command(paths: tuple[str, ...], update_baseline: bool, jobs: int | None, **flags: Any) -> int:
    """Fail when models break a policy, or get worse than their baseline.

    PATH is a model, a folder, a bundle or a glob. Paths and policies can also stand in
    tflite-partition.toml, or in [tool.tflite-partition] of pyproject.toml; flags win over them.
    """
    config = _config(flags.pop("config"), flags.pop("no_config"), paths)
    targets = Targets(paths, flags.pop("exclude"), config)
    destination = _destination(flags.pop("output"), flags.pop("format_name"), targets)
    baseline_path = _baseline_path(flags.pop("baseline"), config, flags["delegates"])
    for other in (config.path, baseline_path):
        if other and destination.report_path and _is_same_path(destination.report_path, other):
            raise ConfigError(f"{other} is an input; write the results to another file")
    if flags["delegates"]:
        resolve_chain(flags["delegates"])  # so that a wrong name fails once, and not for each model
    gate = _gate(config, flag_layer(flags), baseline_path, update_baseline)
    judgements = _judge_all(gate, targets, jobs)
    results = [judgement.result for judgement in judgements]
    targets.check_overrides(results)
    if results and all(result.status == UNCHECKED for result in results) and not targets.names_files:
        raise ConfigError(f"no policy of {config.path} applies to any of these models")
    vanished = targets.vanished(gate.baseline or {}, gate.baseline_folder, results)
    if update_baseline:
        _update_baseline(baseline_path, gate, judgements, vanished)
    else:
        _check_baseline_applies(baseline_path, gate, targets, results)
    _show([*results, *(_vanished_result(gate, key) for key in vanished)], destination)
    return _status(results, update_baseline)


def _config(path: str | None, is_off: bool, typed: Sequence[str]) -> Config:
    if path is not None and is_off:
        raise ConfigError("give either --config or --no-config")
    if path is not None or is_off:
        return NO_CONFIG if path is None else read_config(path)
    config = find_config()
    if is_about(config, typed):
        return config
    print_note(f"{config.path} is not used, because these paths are outside its folder; --config applies it.")
    return NO_CONFIG


def _destination(output: str | None, format_name: str | None, targets: Targets) -> Destination:
    if output not in (None, "-") and format_name is None:
        format_name = SUFFIXES.get(os.path.splitext(output or "")[1].lower())
        if format_name is None:
            raise ConfigError(f"the suffix of {output} names no format; give --format")
    destination = choose_destination(output, format_name, targets.sources)
    if destination.model_path:
        raise ConfigError(f"check writes no model, so -o cannot be {output}")
    return destination


def _baseline_path(typed: str | None, config: Config, delegates: Sequence[str]) -> str:
    if typed == "":
        raise ConfigError("--baseline needs the name of a file")
    if typed is None and config.baseline and delegates and config.names_chains:
        print_note(f"{config.baseline} is not used, because -d replaces its chains; --baseline applies it.")
        return ""
    return typed or config.baseline or ""


def _is_same_path(first: str, second: str) -> bool:
    return is_same_file(first, second) or os.path.realpath(first) == os.path.realpath(second)


def _gate(config: Config, flags: Layer, baseline_path: str, is_update: bool) -> Gate:
    if is_update and not baseline_path:
        raise ConfigError("--update-baseline needs --baseline FILE, or 'baseline' in the configuration")
    baseline: Baseline | None = None
    if baseline_path:
        is_blank = not os.path.exists(baseline_path) or not os.path.getsize(baseline_path)
        baseline = {} if is_update and is_blank else read_baseline(baseline_path)
    gate = Gate(config, flags, baseline, os.path.dirname(baseline_path) or os.curdir, is_update)
    if not gate.has_policy:
        raise ConfigError(_NO_POLICY)
    return gate


def _judge_all(gate: Gate, targets: Targets, jobs: int | None) -> list[Judgement]:
    if not targets.sources:
        print_note("Every file that was named is excluded.")
    judgements = (
        Judgement(Result(each.path, error=each.error)) if isinstance(each, Failure) else each
        for each in run_batch(targets.sources, gate.judge, jobs)
    )
    return [each for each in judgements if not targets.excludes(each.result.path)]  # a bundle's member


def _check_baseline_applies(path: str, gate: Gate, targets: Targets, results: Sequence[Result]) -> None:
    """After a move, every model would count as new, and pass."""
    keys = [gate.key(result.path) for result in results if not result.error]
    if gate.baseline is None or not keys or any(gate.key(each.path) in gate.baseline for each in results):
        return
    files = (split_member(os.path.join(gate.baseline_folder, key))[0] for key in gate.baseline)
    if not (targets.names_files and any(map(os.path.exists, files))):  # a hook may name only new models
        example = f", which has {min(gate.baseline)}" if gate.baseline else ""
        raise ConfigError(
            f"{path}: none of these models, such as {keys[0]}, is in the baseline{example}; "
            "paths count from its folder, and --update-baseline records them"
        )


def _update_baseline(path: str, gate: Gate, judgements: Sequence[Judgement], vanished: Sequence[str]) -> None:
    before = gate.baseline or {}
    records = {gate.key(each.result.path): each.record for each in judgements if each.record}
    if not records and not vanished:
        return
    if "chains" in gate.flags or not gate.config.names_chains:  # other runs may record other chains
        for key in records.keys() & before.keys():
            records[key] = records[key]._replace(chains={**before[key].chains, **records[key].chains})
    kept = {key: before[key] for key in before.keys() - vanished}
    with atomic_file(path) as file:
        file.write(format_baseline(kept | records).encode())
    print_note(f"Recorded {counted(len(records), 'model')} in {path}.")


def _vanished_result(gate: Gate, key: str) -> Result:
    path = os.path.normpath(os.path.join(gate.baseline_folder, key))
    message = "removed from the baseline" if gate.is_update else "in the baseline, but no longer there"
    return Result(path, [Finding(VANISHED, BASELINE, message)])


def _show(results: Sequence[Result], destination: Destination) -> None:
    for each in (destination, Destination("text")) if destination.report_path else (destination,):
        render = import_module(f"tflite_partition.render.gate.{each.format}").render
        each.write([render(results, each.view(verbose=False, one_source=False))])


def _status(results: Sequence[Result], is_update: bool) -> int:
    policies = {breach.policy for result in results for breach in result.breaches}
    if BASELINE in policies:
        print_note("To accept a change from the baseline, run again with --update-baseline.")
    elif policies and is_update:
        print_note("A baseline excuses no breach of a policy; an override in the configuration does.")
    if any(result.error for result in results):
        if any(result.error and os.path.isfile(split_member(result.path)[0]) for result in results):
            print_note("If a file is not meant to be checked, leave it out with --exclude GLOB.")
        return EXIT_MODEL
    return EXIT_BREACH if policies else 0
