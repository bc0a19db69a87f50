"""Installing, as a user would."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from tests.tasks.law_runner import ROOT, named_file

pytestmark = pytest.mark.slow
OURS = ("VIRTUAL_ENV", "LAW_HOME", "PYTHONPATH", "CLUSTERBIN_VENV", "CLUSTERBIN_OUTPUT")
ORDINARY_USER = ["setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups"] if os.geteuid() == 0 else []


def run(*command, cwd, **variables):
    environment = {name: value for name, value in os.environ.items() if name not in OURS} | variables
    done = subprocess.run(command, cwd=cwd, env=environment, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


@pytest.fixture
def folder():
    """Not pytest's own, which another user cannot enter."""
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        Path(name).chmod(0o777)
        yield Path(name)


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_a_study_runs_outside_the_checkout(folder, source):
    run(sys.executable, "-m", "venv", "venv", cwd=folder)
    pip, package = folder / "venv/bin/pip", f"git+file://{ROOT}"
    if source == "wheel":
        run(pip, "wheel", "--no-deps", package, cwd=folder)
        (package,) = folder.glob("clusterbin-*.whl")
    run(pip, "install", "-c", ROOT / "constraints.txt", package, cwd=folder)

    task = "Report" if source == "wheel" else "CheckInputs"
    script = f"clusterbin init study && cd study && law run {task}"
    log = run(*ORDINARY_USER, "sh", "-c", script, cwd=folder, HOME=str(folder), PATH=f"{pip.parent}:/usr/bin:/bin")
    assert f"Configuration: {folder}/study/analysis.yaml" in log
    assert named_file(log, "report.html").exists() if source == "wheel" else "Nothing is missing" in log


def test_setup_in_both_shells_from_a_path_with_a_space(folder):
    checkout = folder / "my checkout"
    run("git", "clone", "--quiet", ROOT, checkout, cwd=folder)
    assert "Installing" in run(checkout / "setup.sh", "law", "--version", cwd=folder, PATH="/usr/bin:/bin")
    for shell in filter(shutil.which, ["bash", "zsh"]):
        script = 'source "my checkout/setup.sh" && source "my checkout/setup.sh" && complete -p && echo "$PATH" && '
        log = run(shell, "-c", script + "law run ComputeLimit --print-deps 1", cwd=folder, HOME=str(folder))
        assert "Installing" not in log
        assert "_law_complete" in log
        assert log.count(f"{checkout}/.venv/bin:") == 1
        assert "BuildHistograms" in log
