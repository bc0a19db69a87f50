"""The input files: simulated for the demo, and checked before a long run."""

import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Any

from analysis.config.mentions import list_of
from analysis.config.regions import INCLUSIVE
from analysis.errors import AnalysisError
from tasks.base import Task
from tasks.batch.workflow import BatchWorkflow
from tasks.core import storage, terminal
from tasks.core.project import SIMULATOR
from tasks.core.step import Step
from tasks.core.workflow import Outputs

if TYPE_CHECKING:
    from analysis.demo.plan import SimulatedFile


class SimulateEvents(BatchWorkflow):
    """Write the demo's ROOT files."""

    step = Step(SIMULATOR)

    def options(self) -> dict[str, Any]:
        return super().options() | {"files": self.project.simulated}

    def create_branch_map(self) -> list["SimulatedFile"]:
        if not self.project.simulated:
            raise AnalysisError(f"{self.analysis.path}: there is nothing to simulate without a 'simulation' section")
        return self.project.simulated

    def branch_output(self, item: "SimulatedFile") -> Outputs:
        return {"events": self.project.simulated_target(item)}

    def run(self) -> None:
        with tempfile.TemporaryDirectory() as scratch:
            self.step(self.branch_data, path := Path(scratch, "events.root"))
            storage.write(self.output()["events"], path.read_bytes())


class CheckInputs(Task):
    """Say what the input files hold and what is missing. Writes nothing, and runs every time."""

    checked = False

    def requires(self) -> Any:
        return SimulateEvents.req(self, workflow="local") if self.project.simulated else []

    def output(self) -> list[storage.File]:
        return []

    def complete(self) -> bool:
        return self.checked

    def run(self) -> None:
        from analysis.events.readers.files import FileStat, find_files
        from analysis.steps.selection.check_inputs import channels_of, check_source, distinct_problems, unknown_names

        rows, problems, checks = [], [], []
        for name, source in self.analysis.all_datasets.items():
            try:
                simulated = [
                    self.project.simulated_target(each) for each in self.project.simulated if each.source == name
                ]
                files = [FileStat(each.abspath, each.stat().st_size, 0) for each in simulated]
                check = check_source(self.analysis, source, files or find_files(source, self.analysis))
            except AnalysisError as error:
                problems.append(str(error))
                continue
            checks.append(check)
            # In files that are already selected, the total less the visible bins gives away the blinded ones.
            entries = "blind" if source.entry.is_collisions else f"{check.entries:,}"
            rows.append((name, check.files, check.format, entries, check.sum_of_weights or ""))
            for note in check.notes:
                terminal.say(f"note: {name}: {note}")
        terminal.show_table("Input files", ["dataset", "files", "format", "entries", "sum of weights"], rows)
        problems += distinct_problems(checks) + unknown_names(self.analysis, checks)
        if problems:
            raise AnalysisError("\n  ".join([f"{len(problems)} problem(s) with the input files:", *problems]))
        features = next((check.cutflow.features for check in checks if check.cutflow), [])
        terminal.say(f"Channels: {', '.join(channels_of(checks)) or INCLUSIVE}")
        terminal.say(f"Features: {', '.join(dict.fromkeys(map(list_of, features)))}")
        terminal.say("Nothing is missing.")
        self.checked = True
