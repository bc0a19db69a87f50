"""analysis.yaml as the calorimeter's tasks see it: they need no processes, datasets or selection."""

from functools import cached_property
from pathlib import Path

from pydantic import ValidationError

from analysis.config.base import Key
from analysis.config.document import locate, read_document
from analysis.config.inputs import Dataset, Source
from analysis.config.loader import _explain
from analysis.config.model import Analysis
from analysis.config.statistics import Process
from analysis.errors import AnalysisError

HITS = "calorimeter"


class _HitSource(Source):
    @property
    def key(self) -> Key:
        return (HITS,)


class HitAnalysis(Analysis):
    processes: dict[str, Process] = {}

    @cached_property
    def sources(self) -> dict[str, Source]:
        """The files of hits as the only dataset, so that they are found and tracked as files of events are."""
        dataset = Dataset(files=self.calorimeter.files, tree=self.calorimeter.tree, data=True)
        return {HITS: _HitSource(HITS, "", None, dataset)}


def load_hit_config(path: Path) -> HitAnalysis:
    """Every key must be valid, but the checks among the sections of the search are left out."""
    content, lines = read_document(path)
    try:
        return HitAnalysis.model_validate(content, context={"path": path, "lines": lines})
    except ValidationError as failure:
        mistake = _explain(failure.errors()[0], content)
    raise AnalysisError(f"{locate(path, lines, mistake.key)}: {mistake}")
