"""Find the backgrounds from data that are made of the very collisions that blinding should hide."""

import numpy as np
from numpy.typing import NDArray

from analysis.steps.likelihood.search import Search
from analysis.steps.scoring.datasets import ScoredDataset, ScoredDatasets
from analysis.steps.scoring.tables import codes


def estimates_of_blinded_collisions(search: Search, events: ScoredDatasets) -> list[str]:
    """Return a warning for each such background. Nothing can hide its yields, since the fit needs them."""
    estimates = [name for name in events.datasets if search.config.all_datasets[name].entry.from_data]
    if not estimates:
        return []
    blinded: dict[str, list[NDArray[np.uint64]]] = {}
    for name, dataset in events.datasets.items():
        if search.config.all_datasets[name].entry.data:
            blinded.setdefault(dataset.era, []).extend(_in_signal_regions(search, dataset))

    warnings = []
    for name in estimates:
        dataset = events.datasets[name]
        used = [chunk.nominal.load()["event_id"].to_numpy() for chunk in dataset.chunks]
        if blinded.get(dataset.era) and np.isin(np.concatenate(used), np.concatenate(blinded[dataset.era])).any():
            warnings.append(
                f"The background {name!r} is estimated from collisions that lie in a signal region themselves, so its "
                "yields give away blinded data. To stay blind, keep them out by its 'cut' or its 'selection_options'."
            )
    return warnings


def _in_signal_regions(search: Search, dataset: ScoredDataset) -> list[NDArray[np.uint64]]:
    """For each chunk, the identities of its collisions in the signal regions."""
    searched = []
    for channel in search.channels:
        if channel.era == dataset.era and search.region(channel).kind == "signal":
            searched.append(channel.category)
    found = []
    for chunk in dataset.chunks:
        table = chunk.nominal.load()
        found.append(table["event_id"].to_numpy()[codes(table["channel"], searched) >= 0])
    return found
