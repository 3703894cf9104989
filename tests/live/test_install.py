"""The product works when installed as users install it: outside the checkout, with no extras."""

import subprocess
import sys
from pathlib import Path

import pytest
from support.programs import ROOT

pytestmark = [pytest.mark.live, pytest.mark.timeout(900)]
UV = Path(sys.executable).with_name("uv")


def run(*command):
    return subprocess.run(command, capture_output=True, text=True, check=False)


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_the_demo_runs_from_an_install(origin, tmp_path):
    package = f"git+{ROOT.as_uri()}"
    if origin == "wheel":
        assert run(UV, "build", "--wheel", "--out-dir", tmp_path, ROOT).returncode == 0
        (package,) = tmp_path.glob("*.whl")
    assert run(UV, "venv", "--python", sys.executable, "env").returncode == 0
    installed = run(UV, "pip", "install", "--python", "env", package)
    assert installed.returncode == 0, installed.stderr

    demo = run("env/bin/pipegauge", "demo")
    assert demo.returncode == 0, demo.stderr
    assert "uPlot" in Path("pipegauge-demo/report.html").read_text("utf-8")

    Path("pipegauge.toml").write_text('store = "postgresql+psycopg://127.0.0.1/none"')
    assert 'pip install "pipegauge[postgres]"' in run("env/bin/pipegauge", "check").stderr
