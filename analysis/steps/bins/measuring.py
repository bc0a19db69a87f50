"""What the Fisher method needs of the channels when the bins are for parameters of interest."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from analysis.binning.densities import Densities
from analysis.binning.sample import ScoredEvents
from analysis.binning.term_densities import TermClasses, fit_term_densities
from analysis.steps.likelihood.search import Search
from analysis.steps.scoring.batches import Batch, ChannelBatches
from analysis.steps.training.term_classes import class_factors, sizes_of_terms


def ratios_in_training(search: Search, sample: ChannelBatches) -> dict[int, NDArray]:
    """Return the typical ratios of each polynomial's terms as the training found them, or nearly so."""
    ratios = {}
    for row, polynomial in search.rows.polynomials.items():
        sizes = np.zeros(len(polynomial.terms))
        for channel, batches in sample.items():
            if search.region(channel).is_trained_on or len(sample) == 1:
                for _, coefficients, weight in _events_of(row, batches):
                    sizes += sizes_of_terms(coefficients[:, : len(sizes)], weight)
        ratios[row] = sizes[polynomial.learnt_terms] / (sizes[0] or 1.0)
    return ratios


def term_densities(
    search: Search,
    batches: Sequence[Batch],
    events: ScoredEvents,
    ratios: Mapping[int, NDArray],
    signal_scores: Sequence[int],
    seed: int | None,
) -> Densities:
    """Return the smooth model of one channel's rows.

    Args:
        search: The likelihood.
        batches: The channel's events.
        events: The same as one set of arrays.
        ratios: From `ratios_in_training`.
        signal_scores: The signal-like score columns.
        seed: Chooses the events of the fit.
    """
    n_scores = events.scores.shape[1]
    n_processes = len(search.processes)
    n_classes = [2 * len(polynomial.learnt_terms) for polynomial in search.rows.polynomials.values()]
    first_columns = np.cumsum([n_processes, *n_classes])
    is_signal_score = np.isin(np.arange(n_scores), signal_scores)
    has_own_scores = search.config.classifier.learns_terms and n_scores == first_columns[-1]

    polynomials = []
    for first_column, (row, polynomial) in zip(first_columns, search.rows.polynomials.items(), strict=False):
        learnt = polynomial.learnt_terms
        columns = first_column + np.arange(2 * len(learnt))
        places, weights = [], []
        for in_sample, coefficients, weight in _events_of(row, batches):
            places.append(in_sample)
            weight_before_constant = (weight / coefficients[:, 0]).astype(np.float32)
            weights.append(class_factors(coefficients, ratios[row], learnt) * weight_before_constant[:, None])
        if not places:
            continue
        term_rows = search.rows.of_terms[row][learnt].repeat(2)
        signs = np.tile([1.0, -1.0], len(learnt))
        classes = TermClasses(row, np.concatenate(places), np.concatenate(weights), term_rows, signs, None)
        if has_own_scores:
            classes = replace(classes, columns=columns)
            is_signal_score[columns] = True
        polynomials.append(classes)

    process_columns = [row if has_own_scores else None for row in range(n_processes)]
    return fit_term_densities(events, polynomials, process_columns, is_signal_score, np.random.default_rng(seed))


def _events_of(row: int, batches: Sequence[Batch]) -> list[tuple[NDArray[np.intp], NDArray, NDArray]]:
    """Return for each batch with events of a process their places among all events, their terms and their weights."""
    found = []
    start = 0
    for batch in batches:
        events = batch.nominal
        chosen = np.flatnonzero((events.process == row) & (events.weight != 0))
        if len(chosen):
            assert events.terms is not None
            terms = events.terms if len(chosen) == len(events) else events.terms[chosen]
            found.append((start + chosen, terms, events.weight[chosen]))
        start += len(events)
    return found
