"""A bounded sample of the scored events."""

from typing import Any

import luigi

from analysis.events.plan import NOMINAL
from tasks.base import Task
from tasks.fingerprint import fingerprint
from tasks.outputs import Input, Output
from tasks.score import ScoreEvents, scored_events, scorings
from tasks.stage import Stage
from tasks.workflow import Outputs


class SampleScores(Task):
    """Draw the bounded sample of scored, simulated events that bins are fitted on."""

    shapes = luigi.BoolParameter(description="sample the passes for shape uncertainties too")

    stage = Stage("analysis.stages.scored:sample_scores", ["binning.max_events", "binning.seed", "processes.*.signal"])

    @property
    def label(self) -> str:
        return "shapes" if self.shapes else ""

    def requires(self) -> list[ScoreEvents]:
        return scorings(self, self.shapes)

    def input(self) -> Input:
        return scored_events(self.requires(), data=False)

    def _tables(self, source: str) -> dict[str, Output]:
        variations = self.project.variations(source) if self.shapes else [NOMINAL]
        return {variation: self.target(f"{fingerprint(source, variation)}.parquet") for variation in variations}

    def output(self) -> dict[str, Any]:
        tables: dict[str, Outputs] = {name: self._tables(name) for name in self.project.sources(data=False)}
        return {"tables": tables, "record": self.target("sample.json", "analysis.records.events:SampleRecord")}

    def run(self) -> None:
        output = self.output()
        record, tables = self.stage(self.input().load())
        for source, variation, table in tables:
            output["tables"][source][variation].dump(table)
        output["record"].dump(record)

    def sample(self) -> Input:
        """Loads as a `ScoreSample`."""

        def load() -> Any:
            from analysis.stages.scored import read_sample

            return read_sample(self.analysis, self.output()["record"].load(), self.output()["tables"])

        return Input(self.fingerprint, load)


def sampling(task: Task, shapes: bool) -> SampleScores:
    return SampleScores.req(task, shapes=shapes and task.project.has_variations)
