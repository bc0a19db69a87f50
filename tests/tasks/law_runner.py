import json
import os
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]


class Law:
    def __init__(self, folder, **environment):
        self.folder = Path(folder)
        self.output = self.folder / "output"
        self.environment = {
            **os.environ,
            "PYTHONPATH": str(ROOT),
            "LAW_HOME": str(self.folder / ".law"),
            "CLUSTERBIN_OUTPUT": str(self.output),
            "CLUSTERBIN_VERBOSE": "1",
            **environment,
        }

    def command(self, task, *arguments):
        return [
            sys.executable,
            str(Path(sys.executable).with_name("law")),
            "run",
            f"tasks.{task}",
            *map(str, arguments),
        ]

    def start(self, task, *arguments):
        return subprocess.Popen(
            self.command(task, *arguments),
            cwd=self.folder,
            env=self.environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        )

    def run(self, task, *arguments):
        """The log of a run that must succeed."""
        process = self.start(task, *arguments)
        log = process.communicate()[0]
        assert process.returncode == 0, log
        return log

    def fail(self, task, *arguments):
        """The one error message of a run that must fail."""
        process = self.start(task, *arguments)
        log = process.communicate()[0]
        assert process.returncode != 0, log
        assert "Traceback" not in log, log
        assert len(re.findall(r"^error: ", log, re.MULTILINE)) == 1, log
        return log[log.index("error: ") :]

    def result(self, task, *arguments):
        """Run a task, and load the JSON file that it names last."""
        return json.loads(named_file(self.run(task, *arguments), ".json").read_text())

    def write(self, text, name="analysis.yaml"):
        (self.folder / name).write_text(text)


def named_file(log, suffix):
    return Path(re.findall(rf"^\w+: (.*{re.escape(suffix)})$", log, re.MULTILINE)[-1])


def tasks_done(log):
    return set(re.findall(r"^done  (\w+)", log, re.MULTILINE))
