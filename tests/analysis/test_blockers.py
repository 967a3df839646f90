import pytest

from tests.support.model_builder import ModelBuilder


@pytest.fixture
def chain(tmp_path):
    """Nodes 0-1 ABS, 2 SIN, 3 ABS, 4 COS, 5-7 ABS."""
    builder = ModelBuilder()
    value = builder.main.input([4])
    for op in ["ABS", "ABS", "SIN", "ABS", "COS", "ABS", "ABS", "ABS"]:
        value = builder.main.apply(op, [value])
    builder.main.outputs = [value]
    (tmp_path / "chain.tflite").write_bytes(builder.pack())
    return tmp_path / "chain.tflite"


def taken(entry):
    return [subset["nodes"] for subset in entry["subgraphs"][0]["subsets"] if subset["delegate"]]


def test_blockers_are_ranked_by_gain(report, chain):
    blockers = report(chain, "-d", "ops:ABS", "--max-partitions", 1)["blockers"]
    assert [(each["ops"], each["before"]["nodes"], each["after"]["nodes"]) for each in blockers] == [
        ({"COS": 1}, 3, 5),
        ({"SIN": 1}, 3, 4),
    ]


@pytest.mark.parametrize("delegate", ["xnnpack", "gpu", "gpu-classic", "ethos-u55"])
def test_each_gain_is_what_the_what_if_gives(report, run_cli, models, delegate):
    checked = 0
    for entry in run_cli(models, "-d", delegate, "--format", "json", "-j1").json()["models"]:
        for blocker in entry["blockers"][:2]:
            what_if = report(entry["path"], "-d", delegate, "--assume-supported", blocker["assume_supported"])
            share = what_if["totals"]["delegates"][0]
            assert {key: share[key] for key in blocker["after"]} == blocker["after"]
            checked += 1
    assert checked >= 5


@pytest.mark.parametrize(
    ("flags", "partitions", "rules"),
    [
        ([], [[0, 1], [3], [5, 6, 7]], set()),
        (["--max-partitions", 2], [[0, 1], [5, 6, 7]], {"partition-limit"}),
        (["--max-partitions", 0], [[0, 1], [3], [5, 6, 7]], set()),
        (["--min-nodes", 3], [[5, 6, 7]], {"too-few-nodes"}),
        (["--keep-off", "6-7,0"], [[1], [3], [5]], {"kept-off"}),
        (["--keep-off", "ops:abs"], [], {"kept-off"}),
        (["--assume-supported", "sin"], [[0, 1, 2, 3], [5, 6, 7]], set()),
        (["--assume-supported", "4"], [[0, 1], [3, 4, 5, 6, 7]], set()),
    ],
)
def test_limits_and_what_ifs(report, chain, flags, partitions, rules):
    entry = report(chain, "-d", "ops:ABS", *flags)
    assert taken(entry) == partitions
    assert {reason["rule"] for reason in entry["subgraphs"][0]["reasons"]} == {"unsupported-op", *rules}


def test_dropped_candidates_come_with_their_cost(report, chain):
    dropped = report(chain, "-d", "ops:ABS", "--max-partitions", 1)["dropped"]
    assert [(each["nodes"], each["inputs"], each["outputs"], each["cost"]["macs"]) for each in dropped] == [
        ([0, 1], [0], [2], 8),
        ([3], [3], [4], 4),
    ]


def test_a_what_if_is_for_the_first_delegate_besides_flex(report, chain):
    entry = report(chain, "-d", "flex", "-d", "ops:ABS", "-d", "nodes:0-7", "--keep-off", "ABS")
    assert [subset["delegate"] for subset in entry["subgraphs"][0]["subsets"]] == ["nodes"]


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("gpu:SIN", "not among the delegates"),
        ("SINE", "did you mean 'SIN'"),
        ("no-such", "no rule"),
        (",", "lists no"),
    ],
)
def test_a_wrong_what_if_is_a_usage_error(run_cli, chain, spec, message):
    run = run_cli(chain, "-d", "xnnpack", "--assume-supported", spec)
    assert run.status == 2
    assert message in run.err
