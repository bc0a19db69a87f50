"""A bounded sample of the scored events."""

from functools import cached_property
from typing import Any

import luigi

from analysis.cache.fingerprints import fingerprint
from tasks.base import Task
from tasks.core import storage
from tasks.core.outputs import Input
from tasks.core.step import Step
from tasks.core.workflow import Outputs
from tasks.hypothesis import UnderHypothesis
from tasks.scored import scored_events, scorings


class SampleScores(UnderHypothesis):
    """Draw the bounded sample of scored, simulated events that bins are fitted on."""

    shapes = luigi.BoolParameter(description="sample the shape uncertainties too")

    sampler = Step(
        "analysis.steps.scoring.sample:ScoreSampler",
        ["binning.max_events", "binning.seed", "processes.*.signal", "regions.*.histograms"],
    )

    @property
    def label(self) -> str:
        return self.labelled("shapes" if self.shapes else "")

    def requires(self) -> dict[str, Any]:
        nominal = {"nominal": self.req(self, shapes=False)} if self.shapes else {}
        return {"scores": scorings(self, self.shapes), **nominal}

    def input(self) -> Input:
        return scored_events(self, self.requires()["scores"], data=False)

    @cached_property
    def _varied(self) -> dict[str, Outputs]:
        """Each uncertainty has a fingerprint of its own, so that a new one leaves the others alone."""
        required = self.requires()
        folder = storage.folder(self.task_family, f"varied_{required['nominal'].fingerprint}")
        datasets = required["scores"][-1].dataset_fingerprints if self.project.has_variations else {}
        tables: dict[str, Outputs] = {}
        for name, uncertainties in datasets.items():
            if name in self.analysis.all_datasets:
                tables[name] = {key: self.target_in(folder, f"{file}.parquet") for key, file in uncertainties.items()}
        return tables

    def output(self) -> dict[str, Any]:
        if self.shapes:
            return self.requires()["nominal"].output() | {"varied": self._varied}
        names = [name for name in self.project.sources(data=False) if name in self.analysis.all_datasets]
        tables = {name: self.target(f"{fingerprint(name)}.parquet") for name in names}
        return {"nominal": tables, "record": self.target("sample.json", "analysis.records.events:SampleRecord")}

    def run(self) -> None:
        sampler, output = self.sampler(self.input().load()), self.output()
        if self.shapes:
            for name, targets in output["varied"].items():
                for uncertainty, target in targets.items():
                    if not target.exists():
                        target.dump(sampler.varied(name, uncertainty))
        else:
            for name, target in output["nominal"].items():
                target.dump(sampler.nominal(name))
            output["record"].dump(sampler.record())

    def results(self) -> list[storage.File]:
        return [*self.output()["nominal"].values(), self.output()["record"]]

    def sample(self) -> Input:
        """Return an input that loads as a `ScoreSample`. Its task must also require the same `scorings`."""

        def load() -> Any:
            from analysis.steps.scoring.datasets import ScoredChunk, ScoreSample

            output = self.output()
            varied = output.get("varied", {})
            sampled = {name: ScoredChunk(table, varied.get(name, {})) for name, table in output["nominal"].items()}
            return ScoreSample.of(output["record"].load(), self.input().load(), sampled)

        return Input(self.fingerprint, load)


def sampling(task: Task, shapes: bool) -> SampleScores:
    return SampleScores.req(task, shapes=shapes and task.project.has_variations)
