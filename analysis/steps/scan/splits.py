"""The bias test: fit the bins on one half of the events, compare the limits from both, and look for a signal."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from analysis.binning.fixed_bins import FixedBins
from analysis.errors import AnalysisError
from analysis.events.random_numbers import uniform
from analysis.inference import quick_expected_limits, signed_significance
from analysis.inference.models.spec import Workspace
from analysis.records.scan import MEDIAN, TOLERATED_SPURIOUS_SIGNAL, Bias, SplitLimits
from analysis.steps.bins.regions import Estimator, Estimators, bin_regions
from analysis.steps.likelihood.filling import fill_each
from analysis.steps.likelihood.guarding import fill, guard_again
from analysis.steps.likelihood.histograms import Histograms
from analysis.steps.likelihood.search import AnyBins, Filled, Search
from analysis.steps.scoring.batches import Batch, Channel, ChannelBatches, batches_of

TOLERATED_BIAS = 0.02
EXCLUDED_BIAS = 0.10
EXCLUDED_SPURIOUS_SIGNAL = 1.0
# Student's t asks for 32 errors with two splits, and for 7 with three. No deviation beyond this many is called chance.
MOST_ERRORS_BY_CHANCE = 5.0
# Against the whole sample a half shows half of its own bias, which is at least sqrt(2) times the whole sample's.
HALF_TO_WHOLE = 2**0.5


def _half(sample: ChannelBatches, purpose: str, first: bool) -> ChannelBatches:
    def keeps(event_id: NDArray[np.uint64]) -> NDArray[np.bool_]:
        return (uniform(event_id, purpose) < 0.5) == first

    return {channel: [batch.thinned(keeps, 2.0) for batch in batches] for channel, batches in sample.items()}


def _halves(search: Search, sample: ChannelBatches, purpose: str) -> list[ChannelBatches]:
    """Split the events in two. A channel of fixed bins stays whole if a half would leave a bin without background.

    Such a bin would have no likelihood, and unlike a learned one it cannot be merged.
    """
    halves = [dict(_half(sample, purpose, first)) for first in (True, False)]
    for channel, batches in sample.items():
        region = search.region(channel)
        if region.is_learned:
            continue
        bins = {channel: FixedBins(tuple(region.edges or ()), region.overflow)}
        backgrounds = []
        for half in halves:
            nominal = {channel: [Batch(batch.nominal) for batch in half[channel]]}
            sums = fill(search, bins, batches_of(nominal))[channel]
            backgrounds.append(search.background(sums)[0])
        is_lost = (np.min(backgrounds, axis=0) <= 0) & (np.max(backgrounds, axis=0) > 0)
        if is_lost.any():
            for half in halves:
                half[channel] = batches
    return list(halves)


def _expected(search: Search, workspace: Workspace) -> Sequence[float]:
    return quick_expected_limits(workspace, search.config.fit.confidence_level)


def _direction(
    search: Search,
    bins: Mapping[Channel, AnyBins],
    own: Mapping[Channel, Histograms],
    other: Mapping[Channel, Histograms],
) -> SplitLimits:
    """One direction of a split: the sums of the half that fitted the bins, and those of the other half."""
    trained = search.workspace({channel: Filled(own[channel], bins[channel]) for channel in bins}).workspace
    tested = _expected(search, search.workspace(guard_again(search, bins, other)).workspace)
    # The training half stands for the simulation, and the background of both halves for the truth.
    observations = []
    for channel in bins:
        truth = (search.background(own[channel])[0] + search.background(other[channel])[0]) / 2
        observations.append({"name": channel.name, "data": truth.clip(0).tolist()})
    spurious = HALF_TO_WHOLE * signed_significance(trained | {"observations": observations})
    return SplitLimits(list(_expected(search, trained)), list(tested), [tested[MEDIAN]], spurious)


def split_limits(
    search: Search,
    sample: ChannelBatches,
    method: Estimators | Estimator,
    ks: Sequence[int],
    split: int,
    signal_scores: Sequence[int],
) -> dict[int, SplitLimits]:
    """For each k, the results of one random split. Each direction has its own seed, so that errors cover the seed."""
    halves = _halves(search, search.fitted(sample), f"split {search.config.binning.seed} {split}")
    directions: dict[int, list[SplitLimits]] = {k: [] for k in ks}
    try:
        for seed, (train, test) in enumerate((halves, halves[::-1]), 2 * split):
            fitted = bin_regions(search, train, method, ks, signal_scores, seed)
            own, other = (fill_each(search, list(fitted.values()), partial(batches_of, half)) for half in (train, test))
            for k, bins in fitted.items():
                directions[k].append(_direction(search, bins, next(own), next(other)))
    except AnalysisError as error:
        name = method.default if isinstance(method, Estimators) else method
        raise AnalysisError(f"{error} (in a test of {name!r} on half of the simulated events)") from error
    return {
        k: SplitLimits(
            train=np.mean([first.train, second.train], axis=0).tolist(),
            test=np.mean([first.test, second.test], axis=0).tolist(),
            test_halves=first.test_halves + second.test_halves,
            spurious=(first.spurious + second.spurious) / 2,
        )
        for k, (first, second) in directions.items()
    }


def _mean_and_error(values: NDArray) -> tuple[float, float]:
    return float(np.mean(values)), float(np.std(values, ddof=1) / np.sqrt(np.size(values)))


def judge_bias(k: int, splits: Sequence[SplitLimits]) -> Bias:
    """Give the verdict on one binning, from two or more splits."""
    train = np.array([split.train for split in splits])
    test = np.array([split.test for split in splits])
    ratio, ratio_error = _mean_and_error(test[:, MEDIAN] / train[:, MEDIAN])
    spurious, spurious_error = _mean_and_error(np.array([split.spurious for split in splits]))

    # In units of the errors. A scan makes dozens of these tests, so it takes 99% to call a binning biased.
    likely, certain = stdtrit(len(splits) - 1, [0.95, 0.99])
    certain = min(certain, MOST_ERRORS_BY_CHANCE)
    bias = ratio - 1
    flatters = bias > max(TOLERATED_BIAS, certain * ratio_error)
    fakes = abs(spurious) > max(TOLERATED_SPURIOUS_SIGNAL, certain * spurious_error)
    looks_fair = bias <= max(TOLERATED_BIAS, likely * ratio_error) and abs(spurious) <= TOLERATED_SPURIOUS_SIGNAL
    largest_bias = bias + likely * ratio_error
    largest_spurious = abs(spurious) + likely * spurious_error

    if flatters or fakes:
        verdict = "biased"
    elif looks_fair and largest_bias < EXCLUDED_BIAS and largest_spurious < EXCLUDED_SPURIOUS_SIGNAL:
        verdict = "unbiased"
    else:
        verdict = "inconclusive"
    mean_train, mean_test = train.mean(axis=0).tolist(), test.mean(axis=0).tolist()
    return Bias(k, mean_train, mean_test, ratio, ratio_error, verdict, spurious, spurious_error)
