"""The sums from which `variations.rescaling` restores a yield that a weight must not change."""

import awkward as ak
import numpy as np

from analysis.config.corrections import KeepYield
from analysis.config.expression import names_in
from analysis.errors import AnalysisError
from analysis.events.chunk_pass import Pass
from analysis.events.expressions import operations as ops
from analysis.events.expressions.evaluate import Scope
from analysis.events.variations import IN_PROCESS, Direction, YieldSums

# The lists of weights whose means before any skim NanoAOD's tree Runs records, and under which names.
RECORDED_MEANS = {"LHEScaleWeight": "LHEScaleSumw", "LHEPdfWeight": "LHEPdfSumw", "PSWeight": "PSSumw"}
LARGEST_MEDIAN = 1.5  # beyond it, the means of several merged files were added up


def nominal_sums(nominal: Pass) -> YieldSums:
    """Return, for each correction that keeps a yield, that yield without it and with it."""
    sums = {}
    for factor in nominal.chunk.scale_factors.values():
        entry = factor.entry
        keep_yield = entry.config.keep_yield
        if keep_yield:
            _need_all_events(nominal, keep_yield, entry.what)
            rows, weight = nominal.reference(keep_yield)
            central = factor.product(nominal.full_scope, rows)
            sums[entry.what] = float(weight.sum()), float(weight @ central)
    return sums


def varied_sums(nominal: Pass, name: str, direction: Direction) -> YieldSums:
    """Return, for each weight that a direction changes and that keeps a yield, that yield before and after.

    Args:
        nominal: The nominal pass. What a shift does to the yield is no part of these sums, and stays.
        name: The direction's name.
        direction: What it changes.
    """
    sums = {}
    for correction, change in direction.factors.items():
        factor = nominal.chunk.scale_factors[correction]
        entry = factor.entry
        if entry.config.keep_yield:
            rows, weight = nominal.reference(entry.config.keep_yield)
            central = factor.product(nominal.full_scope, rows, None)
            varied = factor.product(nominal.full_scope, rows, change)
            sums[f"{entry.what} in {name}"] = float(weight @ central), float(weight @ varied)
    if direction.keep_yield:
        what = f"the weight of {name}"
        has_truth_bins = bool(nominal.chunk.plan.truth_bins)
        if direction.keep_yield is True and not (_has_all_events(nominal) or has_truth_bins):
            before_the_skim = _recorded_sums(nominal, direction)
            if before_the_skim:
                return sums | {what: before_the_skim}
        _need_all_events(nominal, direction.keep_yield, what)
        rows, weight = nominal.reference(direction.keep_yield)
        varied = nominal.varied_factor(direction, rows)
        if not has_truth_bins:
            return sums | {what: (float(weight.sum()), float(weight @ varied))}
        # The cross section of a truth bin is what is measured, so the weight changes only where its events go.
        for index, process in enumerate(nominal.chunk.processes):
            of_process = np.where(nominal.chunk.process[rows] == index, weight, 0.0)
            sums[f"{what}{IN_PROCESS}{process}"] = float(of_process.sum()), float(of_process @ varied)
    return sums


def _has_all_events(nominal: Pass) -> bool:
    """Return whether the file is known to hold every event that was generated."""
    sum_from = nominal.chunk.plan.sum_from
    file = nominal.columns.file
    return sum_from == "events" or (sum_from == "runs" and file.generated() == file.entries)


def _need_all_events(nominal: Pass, keep_yield: KeepYield, what: str) -> None:
    if keep_yield is True and not _has_all_events(nominal):
        raise AnalysisError(
            f"{what}: 'keep_yield: true' needs all generated events, and this file may be a skim; say "
            "'unskimmed: true' if it is none, or keep the yield of the events that reach a cut with {before: CUT}"
        )


def _recorded_sums(nominal: Pass, direction: Direction) -> tuple[float, float] | None:
    """Return the sums before a skim, for a weight made of a list whose means the file records; otherwise None."""
    expression = str(direction.weight)
    names = names_in(expression)
    if len(names) != 1 or names[0] not in RECORDED_MEANS:
        return None
    column = names[0]
    file = nominal.columns.file
    total = file.generator_sum()
    means = file.generator_means(RECORDED_MEANS[column])
    if total is None or means is None:
        return None
    if nominal.columns.start:  # the file's first chunk speaks for all
        return 0.0, 0.0

    def weight_of(elements: np.ndarray) -> float:
        """The expression's value for one event whose list has these elements."""
        one_list = ops.unflat(elements, np.array([len(elements)]))
        scope = Scope({column: one_list}, 1)
        return float(scope.per_event(expression, "the varied weight")[0])

    if nominal.chunk.length:  # only of a linear expression is the mean that of the elements' means
        lists = ak.to_numpy(nominal.columns[column])  # (events, elements)
        means_in_chunk = np.asarray(np.mean(lists, axis=0, dtype=np.float64))
        mean_weight = nominal.varied_factor(direction, np.arange(nominal.chunk.length)).mean()
        if not np.isclose(weight_of(means_in_chunk), mean_weight, rtol=1e-4):
            return None
    mean = weight_of(means)
    if not (np.isfinite(mean) and np.median(means) < LARGEST_MEDIAN):
        raise AnalysisError(
            f"{RECORDED_MEANS[column]} in the tree Runs gives {mean:g} as the mean of {expression}, which cannot be "
            "right; keep the yield of the events that reach a cut instead, with 'keep_yield: {before: CUT}'"
        )
    return total, total * mean
