from tflite_partition.delegates.registry import BUILT_IN


def test_each_row_is_the_report_of_that_delegate_alone(run_cli, report, models):
    path = models / "gpu_blocker.tflite"
    (model,) = run_cli("compare", path, "--format", "json").json()["models"]
    assert {name for name in BUILT_IN if "@" not in name} <= {row["name"] for row in model["delegates"]}
    for row in model["delegates"]:
        alone = report(path, "-d", row["name"])
        (taken,) = alone["totals"]["delegates"]
        assert [row[key] for key in ("nodes", "partitions", "macs")] == [
            taken[key] for key in ("nodes", "partitions", "macs")
        ]
        assert (row["refused"], len(row["failures"])) == (
            alone["delegates"][0]["refused"],
            len(alone["failures"]),
        )


def test_the_table_names_the_top_blocker_and_a_refusal(run_cli, models):
    run = run_cli("compare", models / "gpu_blocker.tflite", models / "dynamic_where.tflite", "-d", "gpu")
    rows = [line for line in run.out.splitlines() if line.startswith("  gpu")]
    assert "39/72" in rows[0] and "GATHER_ND (2 nodes)" in rows[0]
    assert "refused" in rows[1]


def test_an_unchecked_delegate_is_marked(run_cli, models, tmp_path):
    (tmp_path / "npu.toml").write_text('schema_version = 1\nname = "npu"\nops = ["ADD"]\n')
    assert "** Unchecked" in run_cli("compare", models / "cnn_float.tflite", "-d", tmp_path / "npu.toml").out


def test_an_unreadable_model_does_not_hide_the_others(run_cli, models, tmp_path):
    output = tmp_path / "table.md"
    run = run_cli(
        "compare", tmp_path / "missing.tflite", models / "cnn_flex.tflite", "-d", "xnnpack", "-o", output
    )
    assert run.status == 3 and "missing.tflite" in run.err
    assert "needs Flex for 3 nodes" in output.read_text() and "| xnnpack |" in output.read_text()


def test_wrong_usage(run_cli, models, tmp_path):
    path = models / "cnn_float.tflite"
    assert run_cli("compare", path, "-d", "tpu").status == 2
    assert run_cli("compare", path, "-o", tmp_path / "table.html").status == 2
    assert run_cli("compare", path, "-o", tmp_path / "table.tflite").status == 2
    assert not list(tmp_path.iterdir())
