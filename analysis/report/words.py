"""The result, and what the best bins hold, in words."""

from analysis.config import Analysis
from analysis.plots.labels import is_tex, labels_of, split_unit
from analysis.records.checks import BestBins, Condition
from analysis.records.fit import BestFitRecord, InjectionRecord, LimitRecord
from analysis.records.scan import MEDIAN
from analysis.records.yields import BinnedYields
from analysis.report.binnings import describe
from analysis.report.rounding import number, with_error, with_interval
from analysis.support.text import counted

LISTED_BINS, LISTED_BACKGROUNDS = 8, 3
CHANCE_ERRORS = 3  # a median of toys may be off by so many of its errors
TOLERATED_SHIFT = 0.1  # of the error of mu; counts are skewed, so the median of a sound fit is not exact


def limit_sentence(limit: LimitRecord, histograms: BinnedYields) -> str:
    """The result of a search.

    Args:
        limit: Observed, or else only expected.
        histograms: For their binning.
    """
    kind, value, remark = "expected", number(limit.expected[MEDIAN]), ""
    if limit.observed is not None:
        kind, value, remark = "observed", number(limit.observed), f" ({value} expected)"
    bins = describe(histograms) if histograms.has_learned_bins else counted(histograms.n_bins, "fixed bin")
    return (
        f"With {bins}, the {kind} {100 * limit.confidence_level:g}% CL upper limit is "
        f"{value} times the predicted signal{remark}."
    )


def strength_sentence(fit: BestFitRecord) -> str:
    """The result of a measurement.

    Args:
        fit: To the data, or while blind to Asimov data with the predicted signal.
    """
    verb = "is expected to be measured" if fit.blind else "is measured"
    return f"The signal {verb} as {with_interval(fit.mu, fit.low, fit.high)} times its prediction."


def injection_caption(test: InjectionRecord) -> str:
    """Say whether the injected signals come back, allowing for the limited number of toys.

    Args:
        test: The result of InjectSignal.
    """
    misses = []
    for point in test.injections:
        median = point.toy_quantiles[1]
        tolerated = TOLERATED_SHIFT * (point.high - point.low) / 2
        if abs(point.fitted - point.injected) > tolerated:
            misses.append(f"for μ = {point.injected:g}, the Asimov data give {number(point.fitted)}")
        elif abs(median - point.injected) > tolerated + CHANCE_ERRORS * point.median_error:
            misses.append(f"for μ = {point.injected:g}, the toys give {with_error(median, point.median_error)}")
    if misses:
        return f"The injection test. A known signal does not come back: {_listed(misses)}."
    toys = test.injections[0].toys.total
    error = max(point.median_error for point in test.injections)
    return (
        "The injection test. Every known signal comes back: from Asimov data, and as the median of "
        f"{toys:,} toys, which scatters by {number(error, 2)} around it by chance."
    )


def process_name(config: Analysis, name: str) -> str:
    """The label of a process as plain text.

    Args:
        config: The analysis.
        name: One of its processes.
    """
    return _plain(config, name, config.processes[name].label)


def describe_best_bins(config: Analysis, best: BestBins, n_bins: int) -> str:
    """Some sentences on one channel.

    Args:
        config: The analysis, for its labels.
        best: The channel's best bins.
        n_bins: How many bins it has in all.
    """
    backgrounds = {name: value for name, value in best.yields.items() if not config.processes[name].signal}
    background = sum(backgrounds.values())
    largest = sorted(backgrounds, key=lambda name: -backgrounds[name])[:LISTED_BACKGROUNDS]
    positive = [name for name in largest if backgrounds[name] > 0]
    shares = [f"{process_name(config, name)} ({backgrounds[name] / background:.0%})" for name in positive]
    numbers = ", ".join(map(str, best.bins[:LISTED_BINS])) + (", …" if len(best.bins) > LISTED_BINS else "")
    subject = (
        f"The best bin, number {numbers}, holds"
        if len(best.bins) == 1
        else f"The {len(best.bins)} best bins ({numbers}) hold"
    )
    text = (
        f"{subject} {best.share:.0%} of the search's sensitivity, out of {counted(n_bins, 'bin')} in this channel: "
        f"{number(sum(best.yields.values()) - background)} signal events over {number(background)} of background, "
        f"led by {_listed(shares)}."
    )
    if best.conditions:
        cuts = _listed([_condition(config, each) for each in best.conditions])
        text += (
            f" Of that signal, {best.signal_passed:.0%} has {cuts}."
            f" Those cuts pass {100 * best.conditions[-1].passed:.2g}% of the channel's background."
        )
    return text


def _plain(config: Analysis, name: str, label: str | None) -> str:
    return name if not label or is_tex(config.plots, label) else label


def _condition(config: Analysis, condition: Condition) -> str:
    label = _plain(config, condition.feature, labels_of(config).get(condition.feature))
    (quantity, unit), low, high = split_unit(label), condition.low, condition.high
    if quantity[:1].isupper() and quantity[1:3].islower() and quantity[1:3].isalpha():  # a word, not a symbol
        quantity = quantity[0].lower() + quantity[1:]
    if low is None or high is None:
        bounds = f"≤ {high:zg}" if low is None else f"≥ {low:zg}"
    else:
        bounds = f"= {low:zg}" if low == high else f"from {low:zg} to {high:zg}"
    return f"{quantity} {bounds} {unit}".strip()


def _listed(items: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))
