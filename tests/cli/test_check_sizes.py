import numpy as np
import pytest

from tests.support.fixing import make_model, tensor


def check(run_cli, *arguments):
    return run_cli("check", "--no-config", *arguments)


def test_the_size_of_the_file(run_cli, models):
    path = models / "cnn_float.tflite"
    size = path.stat().st_size
    assert [
        check(run_cli, path, "--max-size", most).status for most in (size, size - 1, "1MiB", "1.5 kib")
    ] == [0, 1, 0, 1]
    assert f"has {size:,} bytes" in check(run_cli, path, "--max-size", 10).out


@pytest.mark.parametrize(("typed", "message"), [("256KB", "write 256KiB"), ("lots", "is not a size")])
def test_a_size_is_never_guessed(run_cli, models, typed, message):
    run = check(run_cli, models / "cnn_float.tflite", "--max-size", typed)
    assert run.status == 2 and message in run.err


@pytest.fixture
def resizable(tmp_path):
    """The work on the delegate grows with the batch, and the work off it does not."""

    def body(build, x):
        return [build.op("TANH", x), build.op("SIN", build.constant(np.ones(80)))]

    path = tmp_path / "model.tflite"
    path.write_bytes(make_model(body, tensor([-1, 8])))
    return path


def test_the_work_is_judged_at_the_apps_shapes(run_cli, resizable):
    policy = [resizable, "-d", "ops:TANH", "--min-work", "90"]
    assert check(run_cli, *policy).status == 1
    assert check(run_cli, *policy, "--batch", 100).status == 0
    assert check(run_cli, *policy, "--input-shape", "x0=100,8").status == 0
    run = check(run_cli, *policy, "--input-shape", "image=100,8")
    assert run.status == 3 and "no input 'image'" in run.out + run.err


@pytest.mark.parametrize(
    "line", ["batch = 100", "input-shape = { x0 = [100, 8] }", 'input-shape = ["x0=100,8"]']
)
def test_shapes_in_the_configuration(run_cli, resizable, line):
    config = resizable.with_name("gate.toml")
    config.write_text(f'schema_version = 1\ndelegates = ["ops:TANH"]\nmin-work = 90\n{line}\n')
    assert run_cli("check", resizable, "--config", config).status == 0


@pytest.mark.parametrize("delegates", [[], ["-d", "micro"]])
def test_the_arena(run_cli, report, models, delegates):
    path = models / "cnn_int8.tflite"
    total = report(path, "-d", "micro")["micro"]["arena_total_estimate"]
    assert check(run_cli, path, *delegates, "--max-arena", total).status == 0
    run = check(run_cli, path, *delegates, "--max-arena", total - 1)
    assert run.status == 1 and f"about {total:,} bytes" in run.out


def test_a_model_that_micro_cannot_run_fits_no_arena(run_cli, models):
    assert check(run_cli, models / "cnn_flex.tflite", "--max-arena", "1GiB").status == 1


def test_an_older_runtime_says_when_its_xnnpack_plan_is_another(run_cli, tmp_path):
    path = tmp_path / "model.tflite"
    path.write_bytes(make_model(lambda build, x: build.op("SIN", x), tensor([4])))
    old, new = (check(run_cli, path, "--oldest-runtime", release) for release in ("2.18", "2.19"))
    assert (old.status, new.status) == (0, 0)
    assert "leaves SIN on the CPU" in old.out and "2.18" not in new.out
