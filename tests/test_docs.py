"""The manual's snippets and commands run, and its links and tables are complete."""

import os
import re
import shlex
import subprocess
import sys
import typing
from pathlib import Path

import luigi
import pytest
from luigi.cmdline_parser import CmdlineParser
from pydantic import BaseModel

import tasks
from analysis.config import Analysis
from analysis.systematics.registry import KINDS
from tests.tasks.law_runner import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
MANUAL = "\n".join(page.read_text() for page in PAGES)
TASKS = [value for value in vars(tasks).values() if isinstance(value, type)]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def run(command, folder):
    variables = {"PYTHONPATH": str(ROOT), "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    done = subprocess.run(command, cwd=folder, env=os.environ | variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.slow
@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name)
def test_python_snippets(page, tmp_path):
    for name, luminosity in ("run2.txt", "lumi_13TeV"), ("run3.txt", "lumi"):  # the reader's own cards
        columns = "bin SR SR\nprocess s b\nprocess 0 1\nrate 5 100"
        (tmp_path / name).write_text(f"bin SR\nobservation 104\n{columns}\n{luminosity} lnN 1.02 1.02\n")
    run([sys.executable, "-c", "\n".join(blocks(page, "python"))], tmp_path)


@pytest.mark.slow
def test_the_tutorial(tmp_path):
    log = run(["bash", "-ec", "\n".join(blocks(ROOT / "docs/tutorial.md", "bash"))], tmp_path)
    assert "datacard.txt" in log


def commands():
    """But for those of tasks that the manual itself defines, which tests/tasks/test_extensions.py runs."""
    found = set(re.findall(r"law run ([A-Z][a-z]\w+[^`#\n|]*)", MANUAL))
    return sorted(command for command in found if f"class {command.split()[0]}(" not in MANUAL)


@pytest.mark.parametrize("command", commands())
def test_commands_name_real_tasks_and_options(command):
    arguments = shlex.split(command.removesuffix(" --help"))
    assert CmdlineParser(arguments).known_args.root_task == arguments[0]


@pytest.mark.parametrize("task", TASKS, ids=lambda task: task.__name__)
def test_no_option_is_taken_for_an_abbreviation(task):
    """luigi reads its own options first, and would take `--log` for the start of `--log-level`."""
    of_luigi = [name for name, _ in luigi.interface.core.get_params()]
    options = [name for name, _ in task.get_params()]
    assert [name for name in options for other in of_luigi if other != name and other.startswith(name)] == []


def sections(page):
    titles = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links(page):
    broken = []
    for name, section in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        if not target.exists() or (section and section not in sections(target)):
            broken.append(f"{name}#{section}")
    assert broken == []


def keys(annotation, inside=()):
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        fields = {} if annotation in inside else annotation.model_fields
        return set(fields).union(*(keys(field.annotation, (*inside, annotation)) for field in fields.values()))
    return {key for argument in typing.get_args(annotation) for key in keys(argument, inside)}


def test_every_task_and_key_is_documented():
    names = [task.__name__ for task in TASKS]
    assert [name for name in names if f"`{name}`" not in (ROOT / "docs/tasks.md").read_text()] == []
    every_key = keys(Analysis).union(*map(keys, KINDS))
    assert [key for key in every_key if not re.search(rf"[`.]{key}[`.]|\b{key}:", MANUAL)] == []
