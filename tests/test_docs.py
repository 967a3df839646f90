"""The docs stay true: their commands run, their output is real, and their links lead somewhere."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

from scripts.make_readme import with_real_output

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "models/README.md", *sorted(ROOT.glob("docs/**/*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.MULTILINE | re.DOTALL)


def name_of(page):
    return str(page.relative_to(ROOT))


def commands(page):
    lines = (line for block in blocks(page, "sh") for line in block.splitlines())
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("tflite-partition ")]


@pytest.mark.parametrize("page", list(filter(commands, PAGES)), ids=name_of)
def test_commands_work_as_written(run_cli, page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "models", tmp_path / "models")
    for name in ("tflite-partition.toml", "tflite-partition.baseline.json"):
        shutil.copy(ROOT / name, tmp_path)
    for block in blocks(page, "toml")[:1]:
        (tmp_path / "my-npu.toml").write_text(block)
    monkeypatch.chdir(tmp_path)
    for arguments in commands(page):
        run = run_cli(*arguments)
        assert run.status == (1 if "--no-flex" in arguments else 0), (arguments, run.err)


def test_the_readme_shows_real_output():
    readme = (ROOT / "README.md").read_text("utf-8")
    assert "What to do" in readme
    assert with_real_output(readme) == readme


def test_the_python_example(monkeypatch, capsys):
    monkeypatch.chdir(ROOT)
    exec(blocks(ROOT / "docs/python-api.md", "python")[0], {})
    assert capsys.readouterr().out.endswith("op is GATHER_ND\n")


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_to_files_and_headings(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]
