"""A user's own delegate, described in a TOML file. docs/delegates/custom.md gives the format."""

import re
from collections.abc import Iterator
from struct import pack, unpack
from typing import Any

from tflite_partition.delegates import checks
from tflite_partition.delegates.checks import EVERY_INPUT, EVERY_OPERAND, either
from tflite_partition.delegates.delegate import Delegate
from tflite_partition.delegates.evidence import Found, wrong_rank, wrong_type
from tflite_partition.delegates.listed import CUSTOM_PREFIX, parse_op
from tflite_partition.delegates.operands import stored
from tflite_partition.delegates.rule import About, Rule, RuleBook
from tflite_partition.errors import ConfigError
from tflite_partition.graph.model import Tensor
from tflite_partition.graph.options import option_kinds
from tflite_partition.graph.schema import DType, Op
from tflite_partition.graph.types import FLOAT32_MAX
from tflite_partition.partitioner.selection import Limits
from tflite_partition.toml_file import TomlTable, read_toml, unknown

SCHEMA_VERSION = 1

_FILE_KEYS = (
    "schema_version",
    "name",
    "summary",
    "max_partitions",
    "min_nodes",
    "static_only",
    "defaults",
    "ops",
)
_DEFAULT_KEYS = ("types", "constant_types", "min_rank", "max_rank", "max_version")
_OP_KEYS = (*_DEFAULT_KEYS, "constant_inputs", "options")
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}")
# Part of the format: a file that opens must go on opening, so a new built-in name does not join these.
_TAKEN_NAMES = (
    "flex",
    "xnnpack",
    "gpu",
    "gpu-classic",
    "ethos-u55",
    "ethos-u65",
    "ethos-u85",
    "ops",
    "nodes",
    "cpu",
)


def load_delegate(path: str) -> Delegate:
    file = read_toml(path)
    if (version := file.get("schema_version", int)) not in (None, SCHEMA_VERSION):
        raise file.error(f"is {version}, and this release reads {SCHEMA_VERSION}", "schema_version")
    file.allow_only(_FILE_KEYS)
    if version is None:
        raise file.error(f"a delegate file begins with schema_version = {SCHEMA_VERSION}")
    delegate = Delegate()
    delegate.name = _name(file)
    delegate.summary = file.get("summary", str) or "A delegate from a TOML file"
    delegate.limits = Limits(file.integer("max_partitions") or None, file.integer("min_nodes") or 1)
    delegate.static_only = bool(file.get("static_only", bool))
    delegate.rules = _rule_book(file)
    return delegate


def _name(file: TomlTable) -> str:
    name = file.require("name", str)
    if not _NAME.fullmatch(name):
        raise file.error(
            "must be 1 to 64 letters, digits, '_', '.' or '-', from a letter or digit on", "name"
        )
    if name.lower() in _TAKEN_NAMES:
        raise file.error(f"{name!r} already has a meaning in reports; choose another name", "name")
    return name


def _rule_book(file: TomlTable) -> RuleBook:
    defaults = file.table("defaults")
    defaults.allow_only(_DEFAULT_KEYS)
    shared = dict(_operand_rules(defaults, ""))
    ops: dict[str, list[Rule]] = {}
    for typed, table in _op_tables(file):
        op = _op_key(file, typed)
        if op in ops:
            raise file.error(f"{op} is listed twice", "ops")
        table.allow_only(_OP_KEYS)
        prefix = re.sub(r"[\W_]+", "-", f"{op}-").lower()  # so that each id has one sentence
        own = shared | dict(_operand_rules(table, prefix))
        ops[op] = [*own.values(), *_constant_inputs(table, prefix), *_option_rules(op, table, prefix)]
    if not ops:
        raise file.error('it lists no op; add ops = ["ADD"], or a table such as [ops.ADD]')
    return RuleBook(ops)


def _op_tables(file: TomlTable) -> list[tuple[str, TomlTable]]:
    if isinstance(file.values.get("ops"), dict):
        ops = file.table("ops")
        return [(typed, ops.table(typed)) for typed in ops]
    return [(typed, TomlTable({}, file.path)) for typed in file.array("ops", str) or ()]


def _op_key(file: TomlTable, typed: str) -> str:
    try:
        op = parse_op(typed)
    except ConfigError as error:
        raise file.error(str(error), "ops") from None
    if op in (Op.CUSTOM, CUSTOM_PREFIX):
        raise file.error(f'a custom op is listed by its name, as in "{CUSTOM_PREFIX}MyOp"', "ops")
    return op


def _operand_rules(table: TomlTable, prefix: str) -> Iterator[tuple[str, Rule]]:
    """Each rule comes with its key, by which an op's own replaces the default."""
    if types := _names(table, "types", "type", tuple(DType)):
        check = checks.each(EVERY_OPERAND, lambda t: None if t.is_constant else _other_type(t, types))
        yield (
            "types",
            Rule(
                f"{prefix}type", f"Tensors other than constants are {either(types)}.", check, About.DATA_TYPE
            ),
        )
    if constants := _names(table, "constant_types", "type", tuple(DType)):
        check = checks.each(EVERY_INPUT, lambda t: _other_type(t, constants) if t.is_constant else None)
        yield (
            "constant_types",
            Rule(f"{prefix}constant-type", f"Constants are {either(constants)}.", check, About.DATA_TYPE),
        )
    least, most = table.integer("min_rank"), table.integer("max_rank")
    if least is not None and most is not None and least > most:
        raise table.error(f"min_rank is above max_rank: {least} against {most}")
    if least is not None:
        yield "min_rank", _rank_rule(f"{prefix}min-rank", f"at least {least}", least, float("inf"))
    if most is not None:
        yield "max_rank", _rank_rule(f"{prefix}max-rank", f"at most {most}", 0, most)
    if (version := table.integer("max_version", least=1)) is not None:
        sentence = f"The op's version is at most {version}."
        yield "max_version", Rule(f"{prefix}version", sentence, checks.max_version(version), About.VERSION)


def _other_type(tensor: Tensor, allowed: list[str]) -> Found:
    return None if tensor.type in allowed else wrong_type(tensor.type, allowed)


def _rank_rule(id: str, bound: str, least: int, most: float) -> Rule:
    def test(tensor: Tensor) -> Found:
        return None if tensor.is_constant or least <= tensor.rank <= most else wrong_rank(tensor.rank)

    return Rule(
        id, f"Tensors other than constants have rank {bound}.", checks.each(EVERY_OPERAND, test), About.SHAPE
    )


def _constant_inputs(table: TomlTable, prefix: str) -> Iterator[Rule]:
    if positions := table.array("constant_inputs", int):
        if min(positions) < 0:
            raise table.error(f"positions count from 0, so {min(positions)} is none", "constant_inputs")
        check = stored(checks.inputs(*positions))
        sentence = f"These inputs are constant, where present: {', '.join(map(str, positions))}."
        yield Rule(f"{prefix}constant-inputs", sentence, check)


def _option_rules(op: str, op_table: TomlTable, prefix: str) -> Iterator[Rule]:
    table, kinds = op_table.table("options"), option_kinds(Op(op)) if op in Op.__members__ else {}
    if table.values and not kinds:
        raise table.error(f"{op} has no option that a delegate file can test")
    table.allow_only(kinds, "option")
    for name in table:
        kind, id = kinds[name], prefix + name.replace("_", "-")
        if isinstance(kind, tuple):
            yield _choice_rule(id, name, _names(table, name, "value", kind), kind[0])
        elif kind in (int, float) and isinstance(table.values[name], dict):
            yield _range_rule(id, name, table.table(name), kind)
        else:
            yield _choice_rule(id, name, _choices(table, name, kind), kind())


def _choice_rule(id: str, name: str, choices: list[Any], absent: object) -> Rule:
    allowed = {_as_stored(choice) for choice in choices}
    return Rule(
        id, f"The option {name} is {either(choices)}.", checks.option(name, allowed.__contains__, absent)
    )


def _range_rule(id: str, name: str, table: TomlTable, kind: type) -> Rule:
    table.allow_only(("min", "max"))
    low, high = float("-inf"), float("inf")
    if "min" in table:
        low = _as_stored(table.require("min", kind))
    if "max" in table:
        high = _as_stored(table.require("max", kind))
    if not (table.values and low <= high):
        raise table.error("needs min, max or both, with min at most max")
    labels = {"min": "at least", "max": "at most"}
    bounds = " and ".join(f"{labels[key]} {table.values[key]}" for key in labels if key in table)
    return Rule(
        id, f"The option {name} is {bounds}.", checks.option(name, lambda value: low <= value <= high)
    )


def _as_stored(value: Any) -> Any:
    """A model holds 0.2 as the nearest float32."""
    is_float32 = isinstance(value, float) and abs(value) <= FLOAT32_MAX
    return unpack("f", pack("f", value))[0] if is_float32 else value


def _choices(table: TomlTable, key: str, kind: type) -> list[Any]:
    choices: list[Any] | None = table.array(key, kind)
    if choices == []:
        raise table.error("is empty, so no node could pass", key)
    return choices or []


def _names(table: TomlTable, key: str, noun: str, known: tuple[str, ...]) -> list[str]:
    """In any letter case."""
    typed = _choices(table, key, str)
    for name in typed:
        if name.upper() not in known:
            raise table.error(unknown(noun, name, known), key)
    return [name.upper() for name in typed]
