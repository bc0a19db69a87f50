"""Score every event, and hand the scored events to the tasks that bin them."""

from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any

from analysis.config.classifier import External
from analysis.errors import AnalysisError
from tasks import storage
from tasks.base import Task
from tasks.fingerprint import fingerprint
from tasks.pieces import PieceWorkflow, add_counts, as_rows, check_count
from tasks.project import Piece
from tasks.select import SelectEvents
from tasks.train import TRAININGS
from tasks.workflow import Outputs

if TYPE_CHECKING:
    import numpy as np
    import pyarrow as pa

    from analysis.classifiers import Model
    from analysis.study.scored import Batch, Channel


class ScoreEvents(PieceWorkflow):
    """Score each event with the model that never saw it, and give it its final weight."""

    libraries = ("analysis.classifiers", "analysis.study.tables", "pyarrow.parquet")

    def requires(self) -> dict[str, Any]:
        required = {"nominal": SelectEvents.req(self, varied=False), "selected": SelectEvents.req(self)}
        kind = self.analysis.classifier.kind
        return required | ({"training": TRAININGS[kind].req(self)} if kind in TRAININGS else {})

    @cached_property
    def _dependencies(self) -> dict[str, str]:
        """For each dataset, what its scores and weights depend on besides the selected piece itself."""
        required = self.upstream()
        nominal, data = required["nominal"], self.project.sources(data=True)
        classifier = required["training"].fingerprint if "training" in required else self.analysis.classifier
        return {
            name: fingerprint(classifier, name, nominal.normalisation(name), nominal.fingerprint_of(related))
            for name in self.sources
            for related in [data if name in data else [name]]
        }

    def piece_fingerprint(self, piece: Piece) -> str:
        revisions = SelectEvents.revision, self.revision
        return fingerprint(piece.key, piece.variation, revisions, self._dependencies[piece.source])

    def merged_output(self) -> Outputs:
        return {"counts": self.target("counts.json")}

    @cached_property
    def _inputs(self) -> tuple[dict[str, Any], dict[str, Any], list["Model"]]:
        required = self.upstream()
        models = required["training"].models() if "training" in required else []
        return required, required["nominal"].summary()["sources"], models

    def process(self, piece: Piece) -> tuple["pa.Table", dict[str, Any]]:
        import numpy as np

        from analysis.study.tables import scored_table

        required, summaries, models = self._inputs
        table = required["selected"].read_piece(piece)
        if self.analysis.sources[piece.source].dataset.data:
            table = table.take(np.delete(np.arange(len(table)), required["nominal"].duplicate_rows(piece)))
        classes, scores = self._score(table, models)
        scale = summaries[piece.source]["scale"]
        return scored_table(table, scores, classes, scale, piece.variation, piece.file.identity), {}

    def _score(self, table: "pa.Table", models: list["Model"]) -> tuple[list[str], "np.ndarray"]:
        import numpy as np

        from analysis.classifiers import score
        from analysis.study.tables import feature_matrix

        if isinstance(self.analysis.classifier, External):
            columns = self.analysis.classifier.scores
            scores = feature_matrix(table, columns)
            return external_classes(columns), scores if len(columns) > 1 else np.hstack([scores, 1 - scores])
        features = feature_matrix(table, models[0].feature_names)
        return models[0].classes, score(models, features, table["event_id"].to_numpy())

    def merge(self) -> None:
        required, counts = self.upstream(), {}
        summaries = required["nominal"].summary()["sources"]
        for name in self.sources:
            selected, scored = (add_counts(r["counts"] for r in t.records(name)) for t in (required["selected"], self))
            duplicates = 0 if self.varied else summaries[name].get("duplicates", 0)
            check_count(f"scored events of {name}", scored.total(), selected.total() - duplicates)
            counts[name] = as_rows(scored)
        storage.write_result(self.merged_output()["counts"], {"counts": counts})

    def counts(self) -> dict[str, Any]:
        return storage.read_json(self.merged_output()["counts"])["counts"]

    def channels(self, data: bool = False) -> list["Channel"]:
        from analysis.study.scored import Channel

        counts, eras = self.counts(), list(self.analysis.periods)
        found = {Channel(self.analysis.sources[s].era, row[0]) for s in self.project.sources(data) for row in counts[s]}
        return sorted(found, key=lambda channel: (eras.index(channel.era), channel.category))


def external_classes(columns: list[str]) -> list[str]:
    """A single score is taken as a probability, whose complement is the second class."""
    names = [name.removeprefix("score_") for name in columns]
    return (names if len(set(names)) == len(names) else columns) if len(columns) > 1 else [names[0], f"not {names[0]}"]


def scorings(task: Task, shapes: bool) -> list[ScoreEvents]:
    return [ScoreEvents.req(task, varied=v) for v in (False, True)[: 1 + (shapes and task.project.has_variations)]]


def stream(required: list[ScoreEvents], sources: list[str]) -> Iterator[dict["Channel", "Batch"]]:
    """All scored events of these datasets, a chunk at a time."""
    from analysis.study.scored import split_by_channel

    nominal, config = required[0], required[0].analysis
    channels = nominal.channels()
    if unknown := set(nominal.channels(data=True)) - set(channels):
        raise AnalysisError(f"{config.path}: channel {min(unknown).name!r} has data but no simulated event")
    for name in sources:
        passes: dict[Any, list[tuple[ScoreEvents, Piece]]] = {}
        for scoring in required:
            for piece in scoring.pieces([name]):
                passes.setdefault(piece.chunk, []).append((scoring, piece))
        read = 0
        for chunk in passes.values():
            tables = [scoring.read_piece(piece) for scoring, piece in chunk]
            read += sum(map(len, tables))
            yield split_by_channel(tables, config.sources[name].era, list(config.processes), channels)
        check_count(f"scored events of {name}", read, add_counts(each.counts()[name] for each in required).total())
