"""Find the backgrounds from data that are made of the very collisions that blinding should hide."""

import numpy as np
from numpy.typing import NDArray

from analysis.steps.likelihood.search import Search
from analysis.steps.scoring.datasets import ScoredDataset, ScoredDatasets
from analysis.steps.scoring.tables import codes

EventIds = NDArray[np.uint64]


def estimates_of_blinded_collisions(search: Search, events: ScoredDatasets) -> list[str]:
    """Return a warning for each background that is estimated from collisions in a signal region.

    Nothing can hide the yields of such a background, since the fit needs them.
    """
    configured = search.config.all_datasets
    estimates = [name for name in events.datasets if configured[name].entry.from_data]
    if not estimates:
        return []

    blinded_by_era: dict[str, list[EventIds]] = {}
    for name, dataset in events.datasets.items():
        if configured[name].entry.data:
            blinded = blinded_by_era.setdefault(dataset.era, [])
            blinded += _ids_in_signal_regions(search, dataset)

    warnings = []
    for name in estimates:
        dataset = events.datasets[name]
        blinded = blinded_by_era.get(dataset.era, [])
        if blinded and _has_any_of(dataset, np.concatenate(blinded)):
            warnings.append(
                f"The background {name!r} is estimated from collisions that lie in a signal region themselves, so its "
                "yields give away blinded data. To stay blind, keep them out by its 'cut' or its 'selection_options'."
            )
    return warnings


def _ids_in_signal_regions(search: Search, dataset: ScoredDataset) -> list[EventIds]:
    """Return for each chunk the ids of its collisions in the signal regions."""
    signal_categories = []
    for channel in search.channels:
        if channel.era == dataset.era and search.region(channel).kind == "signal":
            signal_categories.append(channel.category)

    ids_by_chunk = []
    for chunk in dataset.chunks:
        table = chunk.nominal.load()
        ids = table["event_id"].to_numpy()
        in_signal_region = codes(table["channel"], signal_categories) >= 0
        ids_by_chunk.append(ids[in_signal_region])
    return ids_by_chunk


def _has_any_of(dataset: ScoredDataset, ids: EventIds) -> bool:
    """Return whether any selected event of a dataset has one of these ids."""
    ids_by_chunk = []
    for chunk in dataset.chunks:
        table = chunk.nominal.load()
        ids_by_chunk.append(table["event_id"].to_numpy())
    selected_ids = np.concatenate(ids_by_chunk)
    return bool(np.isin(selected_ids, ids).any())
