"""Put real output into README.md, and take its screenshot. The screenshot needs playwright and Chromium."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parent.parent
_EXAMPLE = re.compile(r"(```console\n\$ tflite-partition (.*)\n)(?:.*\n)*?```")
_PICTURED = ("models/gpu_blocker.tflite", "-d", "gpu")


def run(*arguments: str) -> str:
    environment = {**os.environ, "COLUMNS": "80", "NO_COLOR": "1", "PYTHONIOENCODING": "utf-8"}
    command = [sys.executable, "-m", "tflite_partition", *arguments]
    with tempfile.TemporaryDirectory() as folder:  # a command may write a model
        shutil.copytree(ROOT / "models", Path(folder, "models"))
        return subprocess.check_output(
            command, cwd=folder, env=environment, encoding="utf-8", stderr=subprocess.STDOUT
        )


def with_real_output(readme: str) -> str:
    return _EXAMPLE.sub(lambda found: f"{found[1]}{run(*found[2].split())}```", readme)


def take_screenshot(target: Path) -> None:
    from playwright.sync_api import FloatRect, sync_playwright

    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        report = Path(folder, "report.html")
        run(*_PICTURED, "-o", str(report))
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1200, "height": 800})
        page.goto(report.as_uri())
        plan = page.locator("details.card").first.bounding_box()
        assert plan is not None
        clip: FloatRect = {"x": 0, "y": 0, "width": 1200, "height": plan["y"] + plan["height"] + 16}
        page.screenshot(path=target, full_page=True, clip=clip)


if __name__ == "__main__":
    path = ROOT / "README.md"
    path.write_text(with_real_output(path.read_text("utf-8")), "utf-8")
    take_screenshot(ROOT / "docs/report.png")
