"""The result, and what the best bins hold, in words."""

from analysis.config import Analysis
from analysis.plots.labels import is_tex, labels_of, split_unit
from analysis.records.checks import BestBins, Condition
from analysis.records.fit import BestFitRecord, InjectionRecord, LimitRecord
from analysis.records.scan import MEDIAN
from analysis.records.yields import BinnedYields
from analysis.report.binnings import describe
from analysis.report.rounding import number, with_error, with_interval
from analysis.report.subject import Subject
from analysis.support.text import counted

LISTED_BINS = 8
LISTED_BACKGROUNDS = 3
CHANCE_ERRORS = 3  # a median of toys may be off by so many of its errors
TOLERATED_SHIFT = 0.1  # of the error of mu; counts are skewed, so the median of a sound fit is not exact


def limit_sentence(limit: LimitRecord, histograms: BinnedYields) -> str:
    """Return the result of a search, with the bins that gave it."""
    bins = describe(histograms) if histograms.has_learned_bins else counted(histograms.n_bins, "fixed bin")
    return f"With {bins}, the {limit_clause(limit)}."


def limit_clause(limit: LimitRecord) -> str:
    """Return the words after "The" that give the observed limit if there is one, and else the expected one."""
    expected = number(limit.expected[MEDIAN])
    level = f"{100 * limit.confidence_level:g}% CL"
    if limit.observed is None:
        return f"expected {level} upper limit is {expected} times the predicted signal"
    return f"observed {level} upper limit is {number(limit.observed)} times the predicted signal ({expected} expected)"


def strength_sentence(fit: BestFitRecord) -> str:
    """Return the result of a measurement. While blind, the fit is to Asimov data with the predicted signal."""
    verb = "is expected to be measured" if fit.blind else "is measured"
    return f"The signal {verb} as {with_interval(fit.mu, fit.low, fit.high)} times its prediction."


def injection_caption(test: InjectionRecord) -> str:
    """Return a caption that says whether the injected signals come back, allowing for the limited number of toys."""
    misses = []
    for point in test.injections:
        median = point.toy_quantiles[1]
        tolerated = TOLERATED_SHIFT * (point.high - point.low) / 2
        if abs(point.fitted - point.injected) > tolerated:
            misses.append(f"for μ = {point.injected:g}, the Asimov data give {number(point.fitted)}")
        elif abs(median - point.injected) > tolerated + CHANCE_ERRORS * point.median_error:
            misses.append(f"for μ = {point.injected:g}, the toys give {with_error(median, point.median_error)}")
    if misses:
        return f"The injection test. A known signal does not come back: {listed(misses)}."
    toys = test.injections[0].toys.total
    error = max(point.median_error for point in test.injections)
    return (
        "The injection test. Every known signal comes back: from Asimov data, and as the median of "
        f"{toys:,} toys, which scatters by {number(error, 2)} around it by chance."
    )


def process_name(config: Subject, name: str) -> str:
    """Return the label of a process as plain text."""
    return _plain(config, name, config.processes[name].label)


def describe_best_bins(config: Analysis, best: BestBins, n_bins: int) -> str:
    """Return some sentences on what the best bins of a channel hold. The channel has `n_bins` in all."""
    backgrounds = {}
    for name, events in best.yields.items():
        if not config.processes[name].signal:
            backgrounds[name] = events
    background = sum(backgrounds.values())
    signal = sum(best.yields.values()) - background

    largest_first = sorted(backgrounds, key=lambda name: -backgrounds[name])
    shares = []
    for name in largest_first[:LISTED_BACKGROUNDS]:
        if backgrounds[name] > 0:
            shares.append(f"{process_name(config, name)} ({backgrounds[name] / background:.0%})")

    text = (
        f"{_bins_hold(best.bins)} {best.share:.0%} of the search's sensitivity, "
        f"out of {counted(n_bins, 'bin')} in this channel: "
        f"{number(signal)} signal events over {number(background)} of background, led by {listed(shares)}."
    )
    if best.conditions:
        cuts = [_condition(config, condition) for condition in best.conditions]
        background_passed = best.conditions[-1].passed
        text += f" Of that signal, {best.signal_passed:.0%} has {listed(cuts)}."
        text += f" Those cuts pass {100 * background_passed:.2g}% of the channel's background."
    return text


def _bins_hold(bins: list[int]) -> str:
    """Return the start of a sentence, such as "The 2 best bins (8, 9) hold"."""
    if len(bins) == 1:
        return f"The best bin, number {bins[0]}, holds"
    numbers = ", ".join(map(str, bins[:LISTED_BINS]))
    if len(bins) > LISTED_BINS:
        numbers += ", …"
    return f"The {len(bins)} best bins ({numbers}) hold"


def _plain(config: Subject, name: str, label: str | None) -> str:
    """Return the label, or the name if there is no label or it is TeX."""
    return name if not label or is_tex(config.plots, label) else label


def _condition(config: Analysis, condition: Condition) -> str:
    """Return text such as "m(bb) from 100 to 140 GeV"."""
    label = labels_of(config).get(condition.feature)
    quantity, unit = split_unit(_plain(config, condition.feature, label))
    next_letters = quantity[1:3]
    starts_with_a_word = quantity[:1].isupper() and next_letters.islower() and next_letters.isalpha()
    if starts_with_a_word:  # a symbol keeps its capital
        quantity = quantity[0].lower() + quantity[1:]

    if condition.low is None:
        bounds = f"≤ {condition.high:zg}"
    elif condition.high is None:
        bounds = f"≥ {condition.low:zg}"
    elif condition.low == condition.high:
        bounds = f"= {condition.low:zg}"
    else:
        bounds = f"from {condition.low:zg} to {condition.high:zg}"
    return f"{quantity} {bounds} {unit}".strip()


def listed(items: list[str]) -> str:
    """Return text such as "a, b and c"."""
    if len(items) < 2:
        return "".join(items)
    return f"{', '.join(items[:-1])} and {items[-1]}"
