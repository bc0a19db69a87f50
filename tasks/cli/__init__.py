"""The `clusterbin` command, and the start of `law` in the environment of setup.sh."""

import argparse
import gc
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import law.cli

from analysis.errors import AnalysisError
from tasks.base import Task
from tasks.cli import interrupts
from tasks.cli import run_commands as cli_runs
from tasks.cli.options import check_options
from tasks.cli.refresh import refresh
from tasks.core.project import DEMO_CONFIG
from tasks.core.session import hide_unnamed_tasks

EXAMPLES = DEMO_CONFIG.with_name("examples")
OWN_CHOICES = """\
selection: selection.py:select  # or vh_bb, the built-in one
binning: {method: fisher, k: 25}  # the defaults of --method and --k"""
LAW_CONFIG = """\
# Lets `law run` find clusterbin's tasks in this folder. Options set here win over clusterbin's defaults.

[core]
index_file = .law/index

[modules]
tasks
"""


def study_files(example: str | None) -> dict[str, str]:
    """Return the texts of a new study by file name: one of the examples, or else the demo with a selection to edit."""
    if example:
        paths = sorted((EXAMPLES / example).iterdir())
        return {path.name: path.read_text() for path in paths if path.is_file()}
    return {
        "analysis.yaml": re.sub(r"(?m)^selection:.*$", OWN_CHOICES, DEMO_CONFIG.read_text()),
        "selection.py": DEMO_CONFIG.with_name("selection.py").read_text(),
    }


def init(folder: Path, example: str | None = None) -> None:
    """Write a new study into a folder, and let law index its tasks. No file is overwritten."""
    files = study_files(example) | {"law.cfg": LAW_CONFIG}
    for name in files:
        if os.path.lexists(folder / name):
            sys.exit(f"error: {folder / name} exists already; nothing was written")
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        (folder / name).write_text(text)

    index_command = [sys.executable, "-P", "-c", "import law.cli; law.cli.run(['index', '--quiet'])"]
    subprocess.run(index_command, cwd=folder, env=os.environ | {"LAW_CONFIG_FILE": "law.cfg"}, check=True)
    print(f"Wrote {', '.join(files)}. Next:\n  cd {shlex.quote(str(folder))}\n  law run Report")


def run_law() -> None:
    """Run the `law` command, able to import the modules beside the study's law.cfg."""
    gc.freeze()  # the launcher has switched collection off, since the imports leave no garbage and it slows them
    gc.enable()
    interrupts.end_quietly()

    law_config = Path(os.environ.get("LAW_CONFIG_FILE") or "law.cfg").absolute()
    sys.path.append(str(law_config.parent))  # last, so that a study's module can hide no library

    if sys.argv[1:2] == ["run"] and "--help-all" not in sys.argv:
        hide_unnamed_tasks(Task, sys.argv[2:])
        try:
            check_options(sys.argv[2:])
        except AnalysisError as error:
            sys.exit(f"error: {error}")
    sys.exit(law.cli.run())


def main() -> None:
    """Run the `clusterbin` command."""
    interrupts.end_quietly()
    arguments = vars(_parser().parse_args())
    command = arguments.pop("run")
    try:
        command(**arguments)
    except AnalysisError as error:
        sys.exit(f"error: {error}")
    except OSError as error:
        sys.exit(f"error: {error.filename}: {error.strerror}")


def _parser() -> argparse.ArgumentParser:
    """Each command stores its function as `run`, and its arguments under that function's names."""
    parser = argparse.ArgumentParser(
        description="Start a clusterbin study, or look after its results. Its tasks run with `law run`."
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    command = commands.add_parser("init", help="write an analysis.yaml, a selection and a law.cfg that run as they are")
    command.add_argument("folder", type=Path, help="where to write them; created if need be")
    examples = sorted(path.parent.name for path in EXAMPLES.glob("*/analysis.yaml"))
    command.add_argument("--example", choices=examples, help="write this whole analysis instead")
    command.set_defaults(run=init)

    command = commands.add_parser("runs", help="list the results in the output folder")
    command.set_defaults(run=cli_runs.list_runs)

    command = commands.add_parser("diff", help="say what differs between two results")
    for name in ("first", "second"):
        command.add_argument(name, help="the id or tag of a result")
    command.set_defaults(run=cli_runs.diff)

    command = commands.add_parser("clean", help="remove results, and all that no other result needs")
    command.add_argument("named", nargs="*", metavar="RESULT", help="ids or tags; default: the superseded results")
    command.add_argument("--yes", dest="is_confirmed", action="store_true", help="do not ask first")
    command.set_defaults(run=cli_runs.clean)

    command = commands.add_parser("refresh", help="ask Rucio again for the files of the datasets, and their replicas")
    command.add_argument("--config", default="", help="default: analysis.yaml")
    command.add_argument("--keep-files", action="store_true", help="ask only where the pinned files lie now")
    command.set_defaults(run=refresh)
    return parser
