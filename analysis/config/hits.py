"""analysis.yaml as the calorimeter's tasks see it: they need no processes, datasets or selection."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from analysis.config.base import Key
from analysis.config.inputs import Dataset, EraDataset
from analysis.config.loader import load_as
from analysis.config.model import Analysis
from analysis.config.statistics import Process

HITS = "calorimeter"  # the section, and the name of the dataset that its files form


class _HitDataset(EraDataset):
    """The files of hits. An error about them points to the section `calorimeter`, and not to `datasets`."""

    @property
    def key(self) -> Key:
        return (HITS,)


class HitAnalysis(Analysis):
    """An analysis that may leave out its processes."""

    processes: dict[str, Process] = {}

    @cached_property
    def all_datasets(self) -> dict[str, EraDataset]:
        """The files of hits as the only dataset, so that they are found and tracked as files of events are."""
        entry = Dataset(files=self.calorimeter.files, tree=self.calorimeter.tree, data=True)
        return {HITS: _HitDataset(name=HITS, era="", luminosity=None, entry=entry)}


def load_hit_config(path: Path, settings: Sequence[str] = ()) -> HitAnalysis:
    """Return the configuration in a file. Every key must be valid, but the search's sections need not fit together."""
    return load_as(path, HitAnalysis, settings)
