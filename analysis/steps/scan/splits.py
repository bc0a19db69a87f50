"""The bias test: fit the bins on one half of the events, compare the limits from both, and look for a signal."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from analysis.errors import AnalysisError
from analysis.events.random_numbers import uniform
from analysis.inference import quick_expected_limits, signed_significance
from analysis.inference.models.spec import Workspace
from analysis.records.scan import MEDIAN, TOLERATED_SPURIOUS_SIGNAL, Bias, SplitLimits
from analysis.steps.bins.regions import Estimator, Estimators, bin_regions, fixed_bins
from analysis.steps.likelihood.filling import fill_each
from analysis.steps.likelihood.guarding import fill, guard_again
from analysis.steps.likelihood.histograms import Histograms
from analysis.steps.likelihood.search import AnyBins, Filled, Search, with_bins
from analysis.steps.scan.intervals import ExpectedIntervals
from analysis.steps.scoring.batches import Batch, Channel, ChannelBatches, batches_of

TOLERATED_BIAS = 0.02
EXCLUDED_BIAS = 0.10
EXCLUDED_SPURIOUS_SIGNAL = 1.0
# Student's t asks for 32 errors with two splits, and for 7 with three. No deviation beyond this many is called chance.
MOST_ERRORS_BY_CHANCE = 5.0
# Against the whole sample a half shows half of its own bias, which is at least sqrt(2) times the whole sample's.
HALF_TO_WHOLE = 2**0.5


def _half(sample: ChannelBatches, purpose: str, first: bool) -> dict[Channel, Sequence[Batch]]:
    """Return the first or the second random half of the events, with doubled weights. `purpose` seeds the split."""

    def keeps(event_id: NDArray[np.uint64]) -> NDArray[np.bool_]:
        return (uniform(event_id, purpose) < 0.5) == first

    half: dict[Channel, Sequence[Batch]] = {}
    for channel, batches in sample.items():
        half[channel] = [batch.thinned(keeps, 2.0) for batch in batches]
    return half


def _halves(search: Search, sample: ChannelBatches, purpose: str) -> tuple[ChannelBatches, ChannelBatches]:
    """Split the events in two. A channel of fixed bins stays whole if a half would leave a bin without background.

    Such a bin would have no likelihood, and unlike a learned one it cannot be merged.
    """
    first = _half(sample, purpose, first=True)
    second = _half(sample, purpose, first=False)
    for channel, batches in sample.items():
        if search.region(channel).is_learned:
            continue
        filled_by_first = _background_in_fixed_bins(search, channel, first[channel]) > 0
        filled_by_second = _background_in_fixed_bins(search, channel, second[channel]) > 0
        if (filled_by_first != filled_by_second).any():
            first[channel] = batches
            second[channel] = batches
    return first, second


def _background_in_fixed_bins(search: Search, channel: Channel, batches: Sequence[Batch]) -> NDArray:
    bins = {channel: fixed_bins(search.region(channel))}
    nominal = {channel: [Batch(batch.nominal) for batch in batches]}
    sums = fill(search, bins, batches_of(nominal))[channel]
    background, _ = search.background(sums)
    return background


class _Direction(NamedTuple):
    """The results of one direction of a split. `spurious` has an entry for the signal, or for each interval's ends."""

    train: list[float]
    test: list[float]
    spurious: NDArray


def expected_limits(search: Search, filled: Mapping[Channel, Filled]) -> list[float]:
    """Return the five bands of the expected limit, or with `parameters` the typical half width of their intervals."""
    if search.config.parameters:
        return ExpectedIntervals(search, search.fitted(filled)).widths
    return _limits_on_mu(search, search.workspace(filled).workspace)


def _limits_on_mu(search: Search, workspace: Workspace) -> list[float]:
    return list(quick_expected_limits(workspace, search.config.fit.confidence_level))


def _limits_of_direction(
    search: Search,
    bins: Mapping[Channel, AnyBins],
    train_sums: Mapping[Channel, Histograms],
    test_sums: Mapping[Channel, Histograms],
) -> _Direction:
    """Return the results of one direction of a split. `train_sums` are of the half that fitted the bins."""
    train_filled = with_bins(train_sums, bins)
    test_limits = expected_limits(search, guard_again(search, bins, test_sums))

    # The training half stands for the simulation, and the mean of both halves for the truth.
    if search.config.parameters:
        intervals = ExpectedIntervals(search, train_filled)
        return _Direction(intervals.widths, test_limits, HALF_TO_WHOLE * intervals.pulls(test_sums) / 2)

    train_workspace = search.workspace(train_filled).workspace
    observations = []
    for channel in bins:
        train_background, _ = search.background(train_sums[channel])
        test_background, _ = search.background(test_sums[channel])
        truth = (train_background + test_background) / 2
        observations.append({"name": channel.name, "data": truth.clip(0).tolist()})
    spurious = HALF_TO_WHOLE * signed_significance(train_workspace | {"observations": observations})
    return _Direction(_limits_on_mu(search, train_workspace), test_limits, np.array([spurious]))


def split_limits(
    search: Search,
    sample: ChannelBatches,
    method: Estimators | Estimator,
    ks: Sequence[int],
    split: int,
    signal_scores: Sequence[int],
) -> dict[int, SplitLimits]:
    """Return for each k the results of the random split with the number `split`.

    A split has two directions: each half fits the bins once, and the other tests them. Each direction has its own
    seed, so that errors cover the seed.
    """
    purpose = f"split {search.config.binning.seed} {split}"
    first_half, second_half = _halves(search, search.fitted(sample), purpose)

    def train_and_test(train: ChannelBatches, test: ChannelBatches, seed: int) -> dict[int, _Direction]:
        bins_by_k = bin_regions(search, train, method, ks, signal_scores, seed)
        binnings = list(bins_by_k.values())
        train_sums = fill_each(search, binnings, partial(batches_of, train))
        test_sums = fill_each(search, binnings, partial(batches_of, test))
        limits = {}
        for k, bins in bins_by_k.items():
            limits[k] = _limits_of_direction(search, bins, next(train_sums), next(test_sums))
        return limits

    try:
        forward = train_and_test(first_half, second_half, seed=2 * split)
        backward = train_and_test(second_half, first_half, seed=2 * split + 1)
    except AnalysisError as error:
        name = method.default if isinstance(method, Estimators) else method
        raise AnalysisError(f"{error} (in a test of {name!r} on half of the simulated events)") from error
    return {k: _mean_of_directions(forward[k], backward[k]) for k in ks}


def _mean_of_directions(forward: _Direction, backward: _Direction) -> SplitLimits:
    spurious = (forward.spurious + backward.spurious) / 2
    return SplitLimits(
        train=np.mean([forward.train, backward.train], axis=0).tolist(),
        test=np.mean([forward.test, backward.test], axis=0).tolist(),
        test_halves=[forward.test[MEDIAN], backward.test[MEDIAN]],
        spurious=float(spurious[np.abs(spurious).argmax()]),
    )


def _mean_and_error(values: NDArray) -> tuple[float, float]:
    """Return the mean of some values and its standard error."""
    error = np.std(values, ddof=1) / np.sqrt(np.size(values))
    return float(np.mean(values)), float(error)


def judge_bias(k: int, splits: Sequence[SplitLimits]) -> Bias:
    """Return the verdict on one binning, from two or more splits."""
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
    mean_train = train.mean(axis=0).tolist()
    mean_test = test.mean(axis=0).tolist()
    return Bias(k, mean_train, mean_test, ratio, ratio_error, verdict, spurious, spurious_error)
