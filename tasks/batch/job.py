"""A job's program: `job.sh` runs it with the branches, such as 3+4+5. All run in this process, or on its cores."""

import importlib
import json
import os
import sys
import time
from pathlib import Path

from luigi.cmdline_parser import CmdlineParser

from analysis.cache.user_code import UserCode
from analysis.cache.user_loading import Origin, set_variables
from analysis.errors import AnalysisError
from tasks.core import terminal
from tasks.core.parallel import parallel_map
from tasks.core.project import SNAPSHOT_VARIABLE


def main(branches: list[int]) -> None:
    """Run those of these branches whose outputs are missing. The task is the one in the job's `order.json`."""
    start = float(os.environ["CLUSTERBIN_JOB_START"])
    snapshot = Path(os.environ[SNAPSHOT_VARIABLE])
    order = json.loads((snapshot / "order.json").read_bytes())
    user_classes = [UserCode(**code) for code in order["user_classes"]]
    _import_task(order["module"], user_classes, snapshot / "files")

    with CmdlineParser.global_instance(order["arguments"]) as parser:
        task = parser.get_task_obj()
        if task.fingerprint != order["fingerprint"]:
            raise AnalysisError(f"{task.title}: the job finds other code, files or libraries than the run that sent it")
        missing = [branch for branch in map(task.as_branch, branches) if not branch.complete()]
        task.deps()  # imports the libraries
        terminal.say(f"work starts after {time.time() - start:.1f} s")
        finished = parallel_map(lambda branch: branch.run(), missing)
        for branch, _ in zip(missing, finished, strict=True):
            terminal.say(f"done  {branch.title}")
    terminal.say(f"work ends after {time.time() - start:.1f} s")


def _import_task(module: str, user_classes: list[UserCode], copies: Path) -> None:
    """A user's task comes from the copies of its files, and sees the variables that it saw on the submit node."""
    for code in user_classes:
        set_variables(code.environment)
        if code.working_folder:  # where its relative names lead to the copies
            os.makedirs(f"{copies}{code.working_folder}", exist_ok=True)
            os.chdir(f"{copies}{code.working_folder}")
        sys.path += [f"{copies}{folder}" for folder in code.folders]
    if user_classes:
        file = user_classes[0].originals[0]
        depth = module.count(".")  # of the task's module within its package
        import_folder = Path(file.removesuffix("/__init__.py")).parents[depth]
        sys.path.append(f"{copies}{import_folder}")
        sys.meta_path.insert(0, Origin([file], [], str(copies)))
    importlib.import_module(module)


if __name__ == "__main__":
    with terminal.exit_on_error():
        main([int(branch) for branch in sys.argv[1].split("+")])
