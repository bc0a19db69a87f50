"""A bounded sample of the scored events."""

from collections import Counter
from functools import cached_property
from typing import TYPE_CHECKING, Any

import luigi

from analysis.errors import AnalysisError
from analysis.events.plan import NOMINAL
from tasks import storage
from tasks.base import Task
from tasks.fingerprint import fingerprint
from tasks.pieces import Counts, add_counts
from tasks.score import ScoreEvents, scorings
from tasks.train import class_settings
from tasks.workflow import Outputs

if TYPE_CHECKING:
    from analysis.study.clustering import Sample
    from analysis.study.scored import Batch


class SampleScores(Task):
    """Draw the bounded sample of scored, simulated events that bins are fitted on."""

    shapes = luigi.BoolParameter(description="sample the passes for shape uncertainties too")

    libraries = ("analysis.study.tables", "pyarrow.parquet")

    @property
    def label(self) -> str:
        return "shapes" if self.shapes else ""

    def requires(self) -> list[ScoreEvents]:
        return scorings(self, self.shapes)

    def lineage(self) -> Any:
        return [scoring.fingerprint_of(self.project.sources(data=False)) for scoring in self.requires()]

    def settings(self) -> Any:
        return self.analysis.binning, class_settings(self)

    def _passes(self) -> dict[str, list[str]]:
        return {
            name: self.project.variations(name) if self.shapes else [NOMINAL] for name in self.project.sources(False)
        }

    def _sample_file(self, source: str, variation: str) -> storage.File:
        return self.target(f"{fingerprint(source, variation)}.parquet")

    def output(self) -> Outputs:
        samples = {f"{name} {v}": self._sample_file(name, v) for name, passes in self._passes().items() for v in passes}
        return {**samples, "record": self.target("sample.json")}

    def run(self) -> None:
        import pyarrow as pa

        from analysis.study.tables import draw_sample, sampling_fractions

        required, settings = self.requires(), self.analysis.binning
        counts = add_counts(required[0].counts()[name] for name in self._passes())
        self._require_background(required[0].counts())
        fractions = sampling_fractions(counts, settings.max_events)
        for name, passes in self._passes().items():
            for variation in passes:
                scoring = required[variation != NOMINAL]
                tables = (scoring.read_piece(piece) for piece in scoring.pieces([name]) if piece.variation == variation)
                sample = pa.concat_tables([draw_sample(t, fractions, f"bin sample {settings.seed}") for t in tables])
                storage.write_table(self._sample_file(name, variation), sample.sort_by("event_id"))
        record = {
            "events": counts.total(),
            "whole": counts.total() <= settings.max_events,
            "channels": required[0].channels(),
            "classes": [name.removeprefix("score_") for name in sample.column_names if name.startswith("score_")],
        }
        storage.write_result(self.output()["record"], record)

    def _require_background(self, counts: dict[str, Counts]) -> None:
        """No merging can save a channel with next to no simulated background: its limit would be far too good."""
        from analysis.binning.merging import MIN_EFFECTIVE_EVENTS
        from analysis.study.scored import Channel

        events: Counter[Channel] = Counter()
        for name in self._passes():
            for category, process, count in counts[name]:
                is_background = not self.analysis.processes[process].signal
                events[Channel(self.analysis.sources[name].era, category)] += count * is_background
        for channel, count in events.items():
            if count < MIN_EFFECTIVE_EVENTS:
                raise AnalysisError(
                    f"{self.analysis.path}: channel {channel.name!r} has {count} simulated background events, and a "
                    f"fit needs {MIN_EFFECTIVE_EVENTS}; join it with another, loosen the selection or add simulation"
                )

    @cached_property
    def record(self) -> dict[str, Any]:
        return storage.read_json(self.output()["record"])

    def sample(self) -> "Sample":
        from analysis.study.scored import Channel, split_by_channel

        sample: dict[Channel, list[Batch]] = {Channel(*channel): [] for channel in self.record["channels"]}
        for name, passes in self._passes().items():
            tables = [storage.read_table(self._sample_file(name, variation)) for variation in passes]
            era, processes = self.analysis.sources[name].era, list(self.analysis.processes)
            for channel, batch in split_by_channel(tables, era, processes, list(sample)).items():
                sample[channel].append(batch)
        return sample


def sampling(task: Task, shapes: bool) -> SampleScores:
    return SampleScores.req(task, shapes=shapes and task.project.has_variations)
