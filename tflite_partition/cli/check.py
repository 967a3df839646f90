"""`tflite-partition check`: fail when models break a policy, or get worse than their baseline."""

import os
from collections.abc import Sequence
from typing import Any

import click

from tflite_partition.cli import check_baseline, options
from tflite_partition.cli.batch import run_batch
from tflite_partition.cli.check_options import flag_layer, policy_options
from tflite_partition.cli.console import EXIT_BREACH, EXIT_MODEL, print_note
from tflite_partition.cli.destination import Destination, choose_destination
from tflite_partition.cli.inputs import OutputIsInput, delegate_files, protect_files
from tflite_partition.delegates.registry import resolve_chain
from tflite_partition.errors import ConfigError
from tflite_partition.format.load.sources import Failure, split_member
from tflite_partition.gate.baseline import read_baseline, read_for_update
from tflite_partition.gate.config import NO_CONFIG, Config, find_config, read_config
from tflite_partition.gate.judge import Gate, Judgement
from tflite_partition.gate.results import BASELINE, FAILURE, REQUIRE_BASELINE, UNCHECKED, Result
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
    output, format_name, typed_baseline = (flags.pop(name) for name in ("output", "format_name", "baseline"))
    layer = flag_layer(flags)
    baseline_path = check_baseline.choose_baseline(typed_baseline, config, layer, update_baseline)
    inputs = [source.path for source in targets.sources]
    inputs += [config.path, *delegate_files([*flags["delegates"], *config.delegates])]
    destination = _destination(output, format_name, inputs, baseline_path)
    if flags["delegates"]:
        resolve_chain(flags["delegates"])  # so that a wrong name fails once, and not for each model
    gate = _gate(config, layer, baseline_path, update_baseline)
    if update_baseline:
        protect_files(baseline_path, inputs)
    judgements = _judge_all(gate, targets, jobs, destination.report_path)
    results = [judgement.result for judgement in judgements]
    targets.check_overrides(results)
    if results and all(result.status == UNCHECKED for result in results) and not targets.names_files:
        raise ConfigError(f"no policy of {config.path} applies to any of these models")
    vanished = targets.vanished(gate.baseline or {}, gate.baseline_folder, results)
    if update_baseline:
        check_baseline.update_baseline(baseline_path, gate, judgements, vanished)
    else:
        check_baseline.check_baseline_applies(baseline_path, gate, targets, results)
        check_baseline.note_missing_work(baseline_path, gate, results)
    _show([*results, *(check_baseline.vanished_result(gate, key) for key in vanished)], destination)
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


def _destination(
    output: str | None, format_name: str | None, inputs: list[str], baseline: str
) -> Destination:
    if output not in (None, "-") and format_name is None:
        format_name = SUFFIXES.get(os.path.splitext(output or "")[1].lower())
        if format_name is None:
            raise ConfigError(f"the suffix of {output} names no format; give --format")
    destination = choose_destination(output, format_name, [*inputs, baseline])
    if output and baseline and os.path.realpath(output) == os.path.realpath(baseline):  # even a new one
        raise OutputIsInput(f"{output} is an input; write to another file")
    if destination.model_path:
        raise ConfigError(f"check writes no model, so -o cannot be {output}")
    return destination


def _gate(config: Config, flags: Layer, baseline_path: str, is_update: bool) -> Gate:
    read = read_for_update if is_update else read_baseline
    baseline = read(baseline_path) if baseline_path else None
    gate = Gate(config, flags, baseline, os.path.dirname(baseline_path) or os.curdir, is_update)
    if not gate.has_policy:
        raise ConfigError(_NO_POLICY)
    return gate


def _judge_all(gate: Gate, targets: Targets, jobs: int | None, output: str) -> list[Judgement]:
    if not targets.sources:
        print_note("Every file that was named is excluded.")
    judgements = (
        Judgement(Result(each.path, error=each.error)) if isinstance(each, Failure) else each
        for each in run_batch(targets.sources, gate.judge, jobs, output)
    )
    return [each for each in judgements if not targets.excludes(each.result.path)]  # a bundle's member


def _show(results: Sequence[Result], destination: Destination) -> None:
    for each in (destination, Destination("text")) if destination.report_path else (destination,):
        render = FORMATS[each.format]
        each.write([render(results, each.view(verbose=False, one_source=False))])


def _status(results: Sequence[Result], is_update: bool) -> int:
    policies = {breach.policy for result in results for breach in result.breaches}
    if policies & {BASELINE, REQUIRE_BASELINE}:
        print_note("To accept a change from the baseline, run again with --update-baseline.")
    elif policies and is_update:
        print_note("A baseline excuses no breach of a policy; an override in the configuration does.")
    if FAILURE in policies:
        print_note(
            "If a failure or wrong result does not apply to your app, accept it with --allow-failures ID."
        )
    if any(result.error for result in results):
        if any(result.error and os.path.isfile(split_member(result.path)[0]) for result in results):
            print_note("If a file is not meant to be checked, leave it out with --exclude GLOB.")
        return EXIT_MODEL
    return EXIT_BREACH if policies else 0
