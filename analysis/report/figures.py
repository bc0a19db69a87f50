"""Which figures the report holds, and what their captions say. One function for each of `GROUPS`."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeVar

from matplotlib.figure import Figure

from analysis.inference.engine.ranges import is_about_a_range
from analysis.plots import centres, classifier, model, stacks
from analysis.plots import checks as check_plots
from analysis.plots import fit as fit_plots
from analysis.plots import limits as limit_plots
from analysis.plots.hypotheses import limit_against_parameter
from analysis.plots.parts import joined
from analysis.plots.sheets import PANELS, Panel, distribution_sheet
from analysis.plots.strengths import strength_contours
from analysis.plots.style import Style
from analysis.records import fit as fits
from analysis.records.bins import FittedBins
from analysis.records.checks import ClassifierChecksRecord, TemplatesRecord
from analysis.records.classifier import ComparisonRecord, PerformanceRecord, TrainingRecord
from analysis.records.distributions import Distribution, DistributionsRecord, RegionDistributions
from analysis.records.hypotheses import HypothesisScan
from analysis.records.scan import BiasRecord, ScanRecord
from analysis.records.strengths import StrengthsRecord
from analysis.records.totals import RANKED_NEGATIVE, YieldSummary
from analysis.records.yields import BinnedYields, ChannelYields
from analysis.report.binnings import BinningStudy
from analysis.report.words import injection_caption
from analysis.support.text import counted

TOP_BINS = 25
FULL_SIZE = 6
"""So many signal channels, other channels and listed variables get figures of their own. All are on sheets then."""
Item = TypeVar("Item")


class Drawing(NamedTuple):
    """`name` is unique, and may end in users' text. The page places a figure by its `section`."""

    section: str
    name: str
    figure: Figure
    caption: str


def _numbered(kind: str, position: int, subject: str) -> str:
    return f"{kind} {position} {subject}" if subject else kind


def _sheets(panels: Sequence[Item]) -> Iterator[tuple[int, Sequence[Item]]]:
    return enumerate((panels[start : start + PANELS] for start in range(0, len(panels), PANELS)), 1)


def regions(all_eras: Style, totals: YieldSummary, binning: FittedBins, histograms: BinnedYields) -> Iterator[Drawing]:
    if not all_eras.plots.measurement:
        yield from _ranked(all_eras, totals)
    shown = {name: replace(each, name=_axis_of(histograms.channels[name])) for name, each in totals.channels.items()}
    others = [name for name in shown if name not in totals.sensitivity]
    large = [*list(totals.sensitivity)[:FULL_SIZE], *others[:FULL_SIZE]]
    for key in large:
        index, name = list(histograms.channels).index(key), key if len(histograms.channels) > 1 else ""
        style, channel = all_eras.in_era(binning.channels[key].era), histograms.channels[key]
        for kind, figure, caption in _channel(style, channel, shown[key], name, histograms.classes):
            yield Drawing(f"channel {key}", _numbered(kind, index, name), figure, caption)
    for fitted in [False, True][: 1 + bool(totals.fit)] if len(large) < len(shown) else ():
        panels = [Panel(each, name, fitted) for name, each in shown.items()]
        stage = stacks.stage(totals.ranked, fitted)
        for page, some in _sheets(panels):
            figure = distribution_sheet(some, joined("All channels", stage), all_eras)
            name = f"channels {'postfit' if fitted else 'prefit'} {page}"
            yield Drawing("channels", name, figure, f"The bins of each channel {stage}".strip() + ".")


def _ranked(style: Style, totals: YieldSummary) -> Iterator[Drawing]:
    order = "joined in order of log(|S| / B). The first also holds all below it."
    if totals.ranked_negative:
        caption = f"The bins of all signal regions in which the signal is positive, {order}"
        yield Drawing("result", "ranked bins", stacks.ranked_bins(totals.ranked, style), caption)
        caption = f"The bins in which the signal is negative, {order}"
        yield Drawing("result", "ranked negative bins", stacks.ranked_bins(totals.ranked_negative, style), caption)
    else:
        caption = "The bins of all signal regions, joined in order of log(S / B). The first also holds all below it."
        if totals.ranked.name == RANKED_NEGATIVE:
            caption = f"The bins of all signal regions, in which the signal is negative, {order}"
        yield Drawing("result", "ranked bins", stacks.ranked_bins(totals.ranked, style), caption)


def _axis_of(channel: ChannelYields) -> str:
    return stacks.BIN_LABEL if channel.learned else channel.label or "All events"


def _channel(
    style: Style, channel: ChannelYields, shown: Distribution, name: str, classes: Sequence[str]
) -> Iterator[tuple[str, Figure, str]]:
    if channel.learned:
        caption = "All bins before the fit, in order of signal yield, and their S / √B."
        yield "bins", stacks.bin_stack(channel, style, name, error=shown.before.error), caption
    else:
        yield "bins", stacks.distribution(shown, style, name), "Before the fit."
    if shown.after:
        figure = stacks.distribution(shown, style, name, fitted=True)
        words = "the background-only fit to the control regions" if shown.after.mu is None else "the fit, with μ ≥ 0"
        yield "postfit", figure, f"After {words}."
    if not channel.learned:
        return
    if len(channel.centres) > TOP_BINS:
        figure = stacks.bin_stack(channel, style, name, TOP_BINS, shown.before.error)
        yield "top bins", figure, f"The {TOP_BINS} bins with the most signal."
    if len(classes) > 2:
        caption = "The centres of the bins with the most signal: the mean score of each class, on a square-root scale."
        yield "centres", centres.radars(channel, classes, style, name), caption
    else:
        yield "centres", centres.centre_lines(channel, classes, style, name), "The centres of the bins."


def control(style: Style, distributions: DistributionsRecord) -> Iterator[Drawing]:
    for index, region in enumerate(distributions.regions):
        yield from _control(style, index, region, fitted=False)


def control_after_fit(style: Style, distributions: DistributionsRecord) -> Iterator[Drawing]:
    """With the N-1 plots, so that the two groups take about as long."""
    for index, region in enumerate(distributions.regions):
        if any(each.after for each in region.variables):
            yield from _control(style, index, region, fitted=True)
    panels = [Panel(each, cut) for cut, own in distributions.cuts.items() for each in own]
    for page, some in _sheets(panels):
        figure = distribution_sheet(some, "All regions, after all cuts but the one named", style)
        yield Drawing("cuts", f"n minus 1 {page}", figure, "The variables of each cut, after all other cuts.")


def _control(style: Style, index: int, region: RegionDistributions, fitted: bool) -> Iterator[Drawing]:
    section, kind = f"control {region.name}", "postfit" if fitted else "prefit"
    where = joined(region.name, "low S / B" if region.sideband else "")
    variables = [each for each in region.variables if each.has_events]
    listed = [each for each in variables if each.name in style.plots.variables]
    for number, each in enumerate(listed[:FULL_SIZE] if index < FULL_SIZE else []):
        figure, stage = stacks.distribution(each, style, where, fitted), stacks.stage(each, fitted)
        name = f"variable {kind} {index} {number} {each.name} {region.name}"
        yield Drawing(f"{section} listed", name, figure, f"{each.name} {stage}".strip() + ".")
    for page, some in _sheets([Panel(each, fitted=fitted) for each in variables]):
        title = joined(where, stacks.stage(some[0].shown, fitted))
        caption = f"{title}: {', '.join(panel.shown.name for panel in some)}."
        name = f"control {kind} {index} {page} {region.name}"
        yield Drawing(f"{section} {kind}", name, distribution_sheet(some, title, style), caption)


def scores(style: Style, performance: PerformanceRecord) -> Iterator[Drawing]:
    caption = "ROC curves: each class's score against all other processes, weighted by yield."
    yield Drawing("classifier", "roc", classifier.roc_curves(performance, style), caption)
    caption = "Confusion matrix: the class in which each process has its highest score. A row sums to 100%."
    yield Drawing("classifier", "confusion", classifier.confusion_matrix(performance, style), caption)


def highest_scores(
    style: Style, performance: PerformanceRecord, distributions: DistributionsRecord | None = None
) -> Iterator[Drawing]:
    for index, name in enumerate(performance.classes):
        figure = stacks.score_stack(performance, index, style, distributions.scores[index] if distributions else None)
        yield Drawing("scores", _numbered("score", index, name), figure, f"Events whose highest score is {name}.")


def training(style: Style, training: TrainingRecord) -> Iterator[Drawing]:
    if training.kind == "svm":
        caption = "The SVM's search for C and gamma. Each stage, in smaller squares, narrows around the best point."
        yield Drawing("classifier", "svm search", classifier.svm_search(training, style), caption)
    else:
        caption = f"Training curves of the {len(training.folds)} folds."
        yield Drawing("classifier", "training", classifier.training_curves(training, style), caption)


def checks(style: Style, checks: ClassifierChecksRecord) -> Iterator[Drawing]:
    caption = "The same events, scored by a model that was trained on them and by the model that never saw them."
    yield Drawing("checks", "train and test", check_plots.train_against_test(checks, style), caption)
    caption = f"The {len(checks.folds)} folds, each scored by its own model."
    yield Drawing("checks", "folds", check_plots.folds(checks, style), caption)
    caption = (
        f"The features that the models rely on most, of {len(checks.importance)}: what the signal's ROC area loses "
        "when one is shuffled among the test events. Features that say the same share their importance."
    )
    yield Drawing("checks", "importance", check_plots.importance(checks, style), caption)


def fit(
    style: Style,
    best_fit: fits.BestFitRecord,
    impacts: fits.ImpactsRecord,
    significance: fits.SignificanceRecord,
    goodness_of_fit: fits.GoodnessOfFitRecord,
    parameters: fits.ParametersRecord,
    breakdown: fits.BreakdownRecord,
    injection: fits.InjectionRecord,
) -> Iterator[Drawing]:
    def noted(caption: str, result: fits.FitRecord) -> str:
        asimov = "" if result.injected is None else f" The Asimov data hold a signal with μ = {result.injected:g}."
        others = [warning for warning in result.warnings if not is_about_a_range(warning)]
        return " ".join([after_ranges(caption + asimov, result), *others])

    def after_ranges(caption: str, result: fits.FitRecord) -> str:
        return " ".join([*filter(is_about_a_range, result.warnings), caption])

    first = "result" if style.plots.measurement else "fit"
    caption = "The profile likelihood of the signal strength, which may be negative here."
    yield Drawing(first, "likelihood scan", fit_plots.likelihood_scan(best_fit, style), noted(caption, best_fit))
    caption = "What the error of μ loses, in quadrature, when each group of parameters is held."
    yield Drawing(first, "breakdown", model.breakdown(breakdown, style), noted(caption, breakdown))
    if count := len(impacts.parameters):
        shown = f"the {fit_plots.MAX_IMPACTS} largest of " if count > fit_plots.MAX_IMPACTS else ""
        caption = f"Pulls and impacts of {shown}{counted(count, 'nuisance parameter')}."
        yield Drawing("fit", "impacts", fit_plots.impacts(impacts, style), noted(caption, impacts))
    if (count := len(parameters.values)) > 1:
        shown = f"μ and the most correlated of {count}" if count > model.MAX_CORRELATED else "the"
        caption = f"The correlations of {shown} parameters."
        yield Drawing("fit", "correlations", model.correlations(parameters, style), noted(caption, parameters))
    caption = after_ranges(injection_caption(injection), injection)
    yield Drawing("fit", "injection", model.injection(injection, style), caption)
    if significance.blind:
        return
    if not style.plots.measurement:
        caption = "The discovery significance."
        if significance.local:
            caption = "The local significance of this hypothesis. The global one is at the top of the page."
        caption = after_ranges(caption, significance)
        yield Drawing("fit", "significance", fit_plots.significance(significance, style), caption)
    if goodness_of_fit.p_value is not None:
        caption = "Goodness of fit. The χ² distribution holds if most bins have several events."
        if goodness_of_fit.toys:
            caption += " The p-value is from toy experiments instead."
        caption = after_ranges(caption, goodness_of_fit)
        yield Drawing("fit", "goodness of fit", fit_plots.goodness_of_fit(goodness_of_fit, style), caption)


def templates(style: Style, templates: TemplatesRecord) -> Iterator[Drawing]:
    for page, some in _sheets(templates.templates):
        caption = f"Templates of {', '.join(dict.fromkeys(each.parameter for each in some))}."
        yield Drawing("templates", f"templates {page}", model.template_sheet(some, style), caption)


def hypotheses(style: Style, hypotheses: HypothesisScan) -> Iterator[Drawing]:
    figure = limit_against_parameter(hypotheses, style)
    caption = f"The limits against {hypotheses.parameter}."
    if hypotheses.is_curve:
        caption += " The lines only join the points: a range is excluded if a signal between them would show too."
    yield Drawing("hypotheses", "hypotheses", figure, caption)


def strengths(style: Style, strengths: StrengthsRecord) -> Iterator[Drawing]:
    for index, pair in enumerate(strengths.pairs):
        caption = f"The likelihood of {pair.first.name} and {pair.second.name}, with all else profiled."
        yield Drawing(
            "strengths", f"strengths {index}", strength_contours(pair, style, data=not strengths.blind), caption
        )


def comparison(style: Style, comparison: ComparisonRecord) -> Iterator[Drawing]:
    for index, row in enumerate(comparison.rows):
        name = _numbered("response", index, f"{row.kind} {row.feature_set}")
        caption = f"{row.kind.upper()} on the features “{row.feature_set}”."
        yield Drawing("comparison", name, classifier.response(row, style), caption)


def limits(
    style: Style,
    limit: fits.LimitRecord,
    histograms: BinnedYields,
    bias: BiasRecord | None = None,
    scan: ScanRecord | None = None,
) -> Iterator[Drawing]:
    study, level = BinningStudy.of(limit, histograms, bias, scan), limit.confidence_level
    label = f"This report\n{limit.method}, k = {limit.k}" if histograms.has_learned_bins else "This report"
    rows, caption = [(label, vars(limit))], "The limit from all simulated events."
    if not limit.blind or histograms.from_control_fit:
        fitted = "the control regions" if limit.blind else "the data"
        caption = f"The limit. The expected limits follow the background-only fit to {fitted}."
    elif study:
        others = {"Standard": study.scan.standard, "Recommended": study.alternative or study.asked}
        rows += [(f"{role}\n{p.method}, k = {p.k}", vars(p)) for role, p in others.items() if p != study.asked]
    if not style.plots.measurement:
        yield Drawing("result", "limit", limit_plots.limit_bands(rows, level, style), caption)
    if not (study and bias):
        return
    caption = "Each method's gain over the standard binning, with an error that covers the seed and the sample."
    yield Drawing("limits", "methods", limit_plots.method_comparison(study.scan, style, study.recommends), caption)
    for method in dict.fromkeys([study.asked.method, (study.alternative or study.asked).method]):
        caption = f"The expected limit of {method} against k, before any fit to data."
        caption += " The line and the bands are the standard binning's."
        figure = limit_plots.limit_against_k(study.scan, method, level, style)
        yield Drawing("limits", f"limit against k {method}", figure, caption)
    caption = f"Expected limits from both halves, as means over {bias.splits} splits in both directions."
    yield Drawing("bias", "bias test", limit_plots.bias_test(bias, level, style), caption)
