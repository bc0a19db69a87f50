"""Which figures the report holds, and what their captions say.

Each public function is a group of figures, which one job draws; to add a group, write such a function. Its parameters
after the style name the fields of `Results` or `WorkspaceResults` that it takes.
It is left out if one that has no default is absent.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeVar

from matplotlib.figure import Figure

from analysis.inference.engine.ranges import is_about_a_range
from analysis.plots import centres, classifier, model, stacks
from analysis.plots import checks as check_plots
from analysis.plots import fit as fit_plots
from analysis.plots import limits as limit_plots
from analysis.plots import measurement as measurement_plots
from analysis.plots.compatibility import strengths_side_by_side
from analysis.plots.cross_sections import correlation_figure, response_figure, spectrum_figure
from analysis.plots.exclusion import exclusion_contour
from analysis.plots.hypotheses import limit_against_parameter
from analysis.plots.parts import joined
from analysis.plots.sheets import PANELS, Panel, distribution_sheet
from analysis.plots.strengths import strength_contours
from analysis.plots.style import Style
from analysis.records import fit as fits
from analysis.records.bins import FittedBins
from analysis.records.checks import ClassifierChecksRecord, TemplatesRecord
from analysis.records.classifier import ComparisonRecord, PerformanceRecord, TrainingRecord
from analysis.records.cross_sections import CrossSectionsRecord
from analysis.records.distributions import Distribution, DistributionsRecord, RegionDistributions
from analysis.records.hypotheses import HypothesisScan
from analysis.records.measurement import MeasurementRecord
from analysis.records.scan import BiasRecord, ScanRecord
from analysis.records.strengths import StrengthsRecord
from analysis.records.totals import RANKED_NEGATIVE, YieldSummary
from analysis.records.workspace_results import CompatibilityRecord, WorkspaceYieldsRecord
from analysis.records.yields import BinnedYields, ChannelYields
from analysis.report.agreement import tested_plots, worst_first, worth_drawing
from analysis.report.binnings import BinningStudy
from analysis.report.subject import processes_of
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
    """Return a figure's name. The position keeps it unique even if two subjects give the same file name."""
    return f"{kind} {position} {subject}" if subject else kind


def _sheets(panels: Sequence[Item]) -> Iterator[tuple[int, Sequence[Item]]]:
    """Yield the number of each sheet, from 1, with its panels."""
    for page, start in enumerate(range(0, len(panels), PANELS), start=1):
        yield page, panels[start : start + PANELS]


def control(style: Style, distributions: DistributionsRecord) -> Iterator[Drawing]:
    """Yield the control plots of every region before the fit, after a sheet with the worst of all regions."""
    tested = tested_plots(distributions, style.plots.variables)
    if tested:
        panels = [Panel(plot.variable, fitted=True, channel=plot.region.name) for plot in tested[:PANELS]]
        title = joined("The lowest p-values", stacks.fit_note(tested[0].variable, fitted=True))
        caption = "The control plots of all regions that agree least with the data."
        yield Drawing("worst", "control worst", distribution_sheet(panels, title, style), caption)

    for index, region in enumerate(distributions.regions):
        yield from _control(style, index, region, fitted=False)


def control_after_fit(style: Style, distributions: DistributionsRecord) -> Iterator[Drawing]:
    """Yield the control plots after the fit. The N-1 plots come too, so that both groups take about as long."""
    for index, region in enumerate(distributions.regions):
        if any(variable.after for variable in region.variables):
            yield from _control(style, index, region, fitted=True)

    panels = []
    for cut, variables in distributions.cuts.items():
        panels += [Panel(variable, cut) for variable in variables]
    for page, on_page in _sheets(panels):
        figure = distribution_sheet(on_page, "All regions, after all cuts but the one named", style)
        yield Drawing("cuts", f"n minus 1 {page}", figure, "The variables of each cut, after all other cuts.")


def _control(style: Style, index: int, region: RegionDistributions, fitted: bool) -> Iterator[Drawing]:
    """Yield the listed variables of one region at full size, and then all its variables on sheets, the worst first."""
    section = f"control {region.name}"
    kind = "postfit" if fitted else "prefit"
    where = joined(style.channel(region.name), "low S / B" if region.sideband else "")
    variables = worth_drawing(region, style.plots.variables)

    if index < FULL_SIZE:
        listed = [variable for variable in variables if variable.name in style.plots.variables]
        for number, variable in enumerate(listed[:FULL_SIZE]):
            figure = stacks.distribution(variable, style, where, fitted)
            name = f"variable {kind} {index} {number} {variable.name} {region.name}"
            caption = f"{variable.name} {stacks.fit_note(variable, fitted)}".strip() + "."
            yield Drawing(f"{section} listed", name, figure, caption)

    panels = [Panel(variable, fitted=fitted) for variable in worst_first(variables, fitted)]
    for page, on_page in _sheets(panels):
        title = joined(where, stacks.fit_note(on_page[0].shown, fitted))
        names = ", ".join(panel.shown.name for panel in on_page)
        figure = distribution_sheet(on_page, title, style)
        yield Drawing(f"{section} {kind}", f"control {kind} {index} {page} {region.name}", figure, f"{title}: {names}.")


def regions(style: Style, totals: YieldSummary, binning: FittedBins, histograms: BinnedYields) -> Iterator[Drawing]:
    """Yield the bins of the fit: ranked by S / B, then channel by channel, and on sheets if there are many."""
    if not style.plots.measurement:
        yield from _ranked(style, totals)

    shown = {}
    for name, distribution in totals.channels.items():
        shown[name] = replace(distribution, name=_axis_of(histograms.channels[name]))
    signal_channels = list(totals.sensitivity)
    other_channels = [name for name in shown if name not in signal_channels]
    large = signal_channels[:FULL_SIZE] + other_channels[:FULL_SIZE]

    for name in large:
        style_in_era = style.in_era(binning.channels[name].era)
        yield from _channel(style_in_era, histograms, name, shown[name])
    if len(large) < len(shown):
        yield from _all_channels(style, totals, shown, fitted=False)
        if totals.fit:
            yield from _all_channels(style, totals, shown, fitted=True)


def ordered_bins(style: Style, totals: YieldSummary) -> Iterator[Drawing]:
    """Yield the learned bins of each region in order of S / B, and on sheets if there are many regions."""
    channels = {region.name: region.channels for region in totals.regions}
    for position, (region, ordered) in enumerate(list(totals.ordered.items())[:FULL_SIZE]):
        note = region if len(channels) > 1 else ""
        caption = joined(f"The bins of {note or 'the fit'} in order of S / B", stacks.fit_note(ordered.bins, True))
        if len(channels[region]) > 1:
            caption += ", summed over the eras" if ordered.numbers else ", with those of each era by themselves"
        figure = stacks.ordered_bins(ordered, style, note)
        yield Drawing("ordered bins", _numbered("ordered bins", position, note), figure, f"{caption}.")

    if len(totals.ordered) > FULL_SIZE:
        panels = []
        for region, ordered in totals.ordered.items():
            panels.append(Panel(replace(ordered.bins, name=stacks.RANK_LABEL), fitted=True, channel=region))
        title = joined("All regions", stacks.fit_note(totals.ranked, fitted=True))
        for page, on_page in _sheets(panels):
            figure = distribution_sheet(on_page, title, style)
            yield Drawing("all ordered bins", f"all ordered bins {page}", figure, "Each region in order of S / B.")


def control_fit(style: Style, totals: YieldSummary) -> Iterator[Drawing]:
    """Yield the pulls of the background-only fit to the control regions, which only a blind analysis has."""
    if not (totals.fit and totals.fit.mu is None and totals.fit.pulls):
        return
    n_pulls = len(totals.fit.pulls)
    caption = f"The pulls of the {counted(n_pulls, 'parameter')} that the control regions measure."
    if n_pulls > fit_plots.MAX_PULLS:
        caption = (
            f"The free factors and the largest pulls, of the {n_pulls} parameters that the control regions measure."
        )
    yield Drawing("control fit", "control pulls", fit_plots.control_pulls(totals.fit.pulls, style), caption)


def _ranked(style: Style, totals: YieldSummary) -> Iterator[Drawing]:
    order = "joined in order of log(|S| / B). The first also holds all below it."
    if totals.ranked_negative:
        caption = f"The bins of all signal regions in which the signal is positive, {order}"
    elif totals.ranked.name == RANKED_NEGATIVE:
        caption = f"The bins of all signal regions, in which the signal is negative, {order}"
    else:
        caption = "The bins of all signal regions, joined in order of log(S / B). The first also holds all below it."
    yield Drawing("result", "ranked bins", stacks.ranked_bins(totals.ranked, style), caption)

    if totals.ranked_negative:
        caption = f"The bins in which the signal is negative, {order}"
        yield Drawing("result", "ranked negative bins", stacks.ranked_bins(totals.ranked_negative, style), caption)


def _axis_of(channel: ChannelYields) -> str:
    if channel.learned:
        return stacks.BIN_LABEL
    return channel.label or "All events"


def _channel(style: Style, histograms: BinnedYields, name: str, shown: Distribution) -> Iterator[Drawing]:
    """Yield the figures of one channel at full size. If it is the only one, they do not name it."""
    channel = histograms.channels[name]
    position = list(histograms.channels).index(name)
    note = name if len(histograms.channels) > 1 else ""

    def drawing(kind: str, figure: Figure, caption: str) -> Drawing:
        return Drawing(f"channel {name}", _numbered(kind, position, note), figure, caption)

    if channel.learned:
        figure = stacks.bin_stack(channel, style, note, error=shown.before.error)
        yield drawing("bins", figure, "All bins before the fit, in order of signal yield, and their S / √B.")
    else:
        yield drawing("bins", stacks.distribution(shown, style, note), "Before the fit.")
    if shown.after:
        figure = stacks.distribution(shown, style, note, fitted=True)
        words = "the background-only fit to the control regions" if shown.after.mu is None else "the fit, with μ ≥ 0"
        if shown.after.parameters:
            words = "the fit"
        yield drawing("postfit", figure, f"After {words}.")
    if not channel.learned:
        return

    if len(channel.centres) > TOP_BINS:
        figure = stacks.bin_stack(channel, style, note, TOP_BINS, shown.before.error)
        yield drawing("top bins", figure, f"The {TOP_BINS} bins with the most signal.")
    if len(histograms.classes) > 2:
        figure = centres.radars(channel, histograms.classes, style, note)
        caption = "The centres of the bins with the most signal: the mean score of each class, on a square-root scale."
    else:
        figure = centres.centre_lines(channel, histograms.classes, style, note)
        caption = "The centres of the bins."
    yield drawing("centres", figure, caption)


def _all_channels(
    style: Style, totals: YieldSummary, shown: dict[str, Distribution], fitted: bool
) -> Iterator[Drawing]:
    kind = "postfit" if fitted else "prefit"
    note = stacks.fit_note(totals.ranked, fitted)
    caption = f"The bins of each channel {note}".strip() + "."
    panels = [Panel(distribution, fitted=fitted, channel=name) for name, distribution in shown.items()]
    for page, on_page in _sheets(panels):
        figure = distribution_sheet(on_page, joined("All channels", note), style)
        yield Drawing("channels", f"channels {kind} {page}", figure, caption)


def scores(style: Style, performance: PerformanceRecord) -> Iterator[Drawing]:
    """Yield the ROC curves and the confusion matrix."""
    caption = "ROC curves: each class's score against all other processes, weighted by yield."
    yield Drawing("classifier", "roc", classifier.roc_curves(performance, style), caption)
    caption = "Confusion matrix: the class in which each process has its highest score. A row sums to 100%."
    yield Drawing("classifier", "confusion", classifier.confusion_matrix(performance, style), caption)


def highest_scores(
    style: Style, performance: PerformanceRecord, distributions: DistributionsRecord | None = None
) -> Iterator[Drawing]:
    """Yield for each class the stack of the events whose highest score is that class's."""
    for index, name in enumerate(performance.classes):
        with_all_errors = distributions.scores[index] if distributions else None
        figure = stacks.score_stack(performance, index, style, with_all_errors)
        yield Drawing("scores", _numbered("score", index, name), figure, f"Events whose highest score is {name}.")


def training(style: Style, training: TrainingRecord) -> Iterator[Drawing]:
    """Yield the figure of how the classifier was trained."""
    if training.kind == "svm":
        caption = "The SVM's search for C and gamma. Each stage, in smaller squares, narrows around the best point."
        yield Drawing("classifier", "svm search", classifier.svm_search(training, style), caption)
    else:
        caption = f"Training curves of the {len(training.folds)} folds."
        yield Drawing("classifier", "training", classifier.training_curves(training, style), caption)


def checks(style: Style, checks: ClassifierChecksRecord) -> Iterator[Drawing]:
    """Yield the checks of the classifier: overtraining, the folds, and the importance of the features."""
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
    impacts: fits.ImpactsRecord,
    goodness_of_fit: fits.GoodnessOfFitRecord,
    parameters: fits.ParametersRecord,
    breakdown: fits.BreakdownRecord,
    best_fit: fits.BestFitRecord | None = None,
    significance: fits.SignificanceRecord | None = None,
    injection: fits.InjectionRecord | None = None,
) -> Iterator[Drawing]:
    """Yield the likelihood of μ and the diagnostics of the fit."""
    section_of_mu = "result" if style.plots.measurement and best_fit else "fit"
    if best_fit:
        caption = _with_notes("The profile likelihood of the signal strength, which may be negative here.", best_fit)
        yield Drawing(section_of_mu, "likelihood scan", fit_plots.likelihood_scan(best_fit, style), caption)
    caption = f"What the error of {breakdown.symbol} loses, in quadrature, when each group of parameters is held."
    caption = _with_notes(caption, breakdown)
    yield Drawing(section_of_mu, "breakdown", model.breakdown(breakdown, style), caption)

    n_nuisances = len(impacts.parameters)
    if ranking := impacts.ranking():
        shown = "the largest of " if len(ranking) > fit_plots.MAX_IMPACTS else ""
        caption = f"Pulls and impacts of {shown}{counted(n_nuisances, 'nuisance parameter')}."
        if not all(row.has_pull for row in ranking[: fit_plots.MAX_IMPACTS]):
            caption += " The MC statistics of all bins count as one, with their part of the total error."
        yield Drawing("fit", "impacts", fit_plots.impacts(impacts, style), _with_notes(caption, impacts))

    n_parameters = len(parameters.values)
    if n_parameters > 1:
        shown = "the"
        if n_parameters > model.MAX_CORRELATED:
            shown = f"{parameters.symbol} and the most correlated of {n_parameters}"
        caption = _with_notes(f"The correlations of {shown} parameters.", parameters)
        yield Drawing("fit", "correlations", model.correlations(parameters, style), caption)

    if injection:
        caption = _after_range_warnings(injection_caption(injection), injection)
        yield Drawing("fit", "injection", model.injection(injection, style), caption)
    if not goodness_of_fit.blind:
        yield from _tests_on_data(style, significance, goodness_of_fit)


def _with_notes(caption: str, result: fits.FitRecord) -> str:
    """Return the caption with all warnings of the fit, and with the signal that its Asimov data hold."""
    sentences = [_after_range_warnings(caption, result)]
    if result.injected is not None:
        sentences.append(f"The Asimov data hold a signal with μ = {result.injected:g}.")
    sentences += [warning for warning in result.warnings if not is_about_a_range(warning)]
    return " ".join(sentences)


def _after_range_warnings(caption: str, result: fits.FitRecord) -> str:
    warnings = [warning for warning in result.warnings if is_about_a_range(warning)]
    return " ".join([*warnings, caption])


def _tests_on_data(
    style: Style, significance: fits.SignificanceRecord | None, goodness_of_fit: fits.GoodnessOfFitRecord
) -> Iterator[Drawing]:
    if significance and not style.plots.measurement:
        caption = "The discovery significance."
        if significance.local:
            caption = "The local significance of this hypothesis. The global one is at the top of the page."
        caption = _after_range_warnings(caption, significance)
        yield Drawing("fit", "significance", fit_plots.significance(significance, style), caption)
    if goodness_of_fit.p_value is not None:
        caption = "Goodness of fit. The χ² distribution holds if most bins have several events."
        if goodness_of_fit.toys:
            caption += " The p-value is from toy experiments instead."
        caption = _after_range_warnings(caption, goodness_of_fit)
        yield Drawing("fit", "goodness of fit", fit_plots.goodness_of_fit(goodness_of_fit, style), caption)


def templates(style: Style, templates: TemplatesRecord) -> Iterator[Drawing]:
    """Yield the sheets of the shape uncertainties' templates."""
    for page, on_page in _sheets(templates.templates):
        parameters = dict.fromkeys(template.parameter for template in on_page)  # each once, in their order
        caption = f"Templates of {', '.join(parameters)}."
        yield Drawing("templates", f"templates {page}", model.template_sheet(on_page, style), caption)


def comparison(style: Style, comparison: ComparisonRecord) -> Iterator[Drawing]:
    """Yield the response of each compared classifier."""
    for index, row in enumerate(comparison.rows):
        name = _numbered("response", index, f"{row.kind} {row.feature_set}")
        caption = f"{row.kind.upper()} on the features “{row.feature_set}”."
        yield Drawing("comparison", name, classifier.response(row, style), caption)


def hypotheses(style: Style, hypotheses: HypothesisScan) -> Iterator[Drawing]:
    """Yield the limits against the scanned parameter, or the exclusion contour of two."""
    if hypotheses.plane:
        caption = (
            "The hatched area is excluded. It reaches only as far as a signal between the points would show too, so "
            "it ends at the outermost points and may leave out some that are excluded themselves."
        )
        yield Drawing("hypotheses", "hypotheses", exclusion_contour(hypotheses, hypotheses.plane, style), caption)
        return
    figure = limit_against_parameter(hypotheses, style)
    caption = f"The limits against {hypotheses.parameter}."
    if hypotheses.is_curve:
        caption += " The lines only join the points: a range is excluded if a signal between them would show too."
    yield Drawing("hypotheses", "hypotheses", figure, caption)


def strengths(style: Style, strengths: StrengthsRecord) -> Iterator[Drawing]:
    """Yield the contours of each pair of signal strengths."""
    for index, pair in enumerate(strengths.pairs):
        figure = strength_contours(pair, style, data=not strengths.blind)
        caption = f"The likelihood of {pair.first.name} and {pair.second.name}, with all else profiled."
        yield Drawing("strengths", f"strengths {index}", figure, caption)


def intervals(
    style: Style, measured: MeasurementRecord, expected_measurement: MeasurementRecord | None = None
) -> Iterator[Drawing]:
    """Yield the intervals of the parameters of interest, the likelihood of each, and the contours of their pairs."""
    if len(measured.parameters) > 1:
        figure = measurement_plots.intervals_side_by_side(measured, expected_measurement, style)
        yield Drawing("intervals", "intervals", figure, "The intervals of all parameters of interest.")

    for index, (name, parameter) in enumerate(measured.parameters.items()):
        origin = "toys" if parameter.calculator == "toys" else "Wilks' theorem"
        caption = f"The likelihood of {name}. The intervals end at the dotted lines, which come from {origin}."
        figure = measurement_plots.parameter_scan(name, measured, expected_measurement, style)
        yield Drawing("scans", _numbered("likelihood", index, name), figure, caption)

    for index, contours in enumerate(measured.contours):
        expected = expected_measurement.contours[index] if expected_measurement else None
        origin = "toys" if contours.calculator == "toys" else "Wilks' theorem"
        caption = f"The regions of {contours.first} and {contours.second} from {origin}, with all else profiled."
        figure = measurement_plots.pair_contours(contours, measured, expected, style)
        yield Drawing("contours", _numbered("contours", index, f"{contours.first} {contours.second}"), figure, caption)


def spectra(style: Style, cross_sections: CrossSectionsRecord) -> Iterator[Drawing]:
    """Yield each differential cross section with its response matrix, and the correlations of all their bins."""
    for index, (process, spectrum) in enumerate(cross_sections.spectra.items()):
        figure = spectrum_figure(process, spectrum, style, data=not cross_sections.blind)
        yield Drawing("cross_sections", _numbered("spectrum", index, process), figure, f"The spectrum of {process}.")
        caption = f"The probability that an event of each truth bin of {process} is selected into each bin of the fit."
        figure = response_figure(spectrum, style)
        yield Drawing("cross_sections", _numbered("response matrix", index, process), figure, caption)
    figure = correlation_figure(cross_sections, style)
    yield Drawing("cross_sections", "cross section correlations", figure, "The correlations of the cross sections.")


def limits(
    style: Style,
    histograms: BinnedYields,
    limit: fits.LimitRecord | None = None,
    bias: BiasRecord | None = None,
    scan: ScanRecord | None = None,
    measured: MeasurementRecord | None = None,
) -> Iterator[Drawing]:
    """Yield the limit, the study of binnings if there is one, and the bias test."""
    if measured:
        limit = None
    study = BinningStudy.of(limit, histograms, bias, scan)
    if limit and not style.plots.measurement:
        yield _limit(style, limit, histograms, study)
    if study:
        yield from _binning_study(style, study, limit)
    if limit and bias and histograms.has_learned_bins:
        caption = f"Expected limits from both halves, as means over {bias.splits} splits in both directions."
        yield Drawing("bias", "bias test", limit_plots.bias_test(bias, limit.confidence_level, style), caption)


def _limit(style: Style, limit: fits.LimitRecord, histograms: BinnedYields, study: BinningStudy | None) -> Drawing:
    """Draw the limit. Other binnings stand beside it only if it follows no fit to data, as theirs do not."""
    label = "This report"
    if histograms.has_learned_bins:
        label += f"\n{limit.method}, k = {limit.k}"
    rows = [limit_plots.LimitRow(label, limit.expected, limit.observed)]
    caption = "The limit from all simulated events."

    if not limit.blind or histograms.from_control_fit:
        fitted = "the control regions" if limit.blind else "the data"
        caption = f"The limit. The expected limits follow the background-only fit to {fitted}."
    elif study:
        for role, point in ("Standard", study.scan.standard), ("Recommended", study.alternative):
            if point and point != study.asked:
                rows.append(limit_plots.LimitRow(f"{role}\n{point.method}, k = {point.k}", point.expected))
    figure = limit_plots.limits_side_by_side(rows, limit.confidence_level, style)
    return Drawing("result", "limit", figure, caption)


def _binning_study(style: Style, study: BinningStudy, limit: fits.LimitRecord | None) -> Iterator[Drawing]:
    caption = "Each method's gain over the standard binning, with an error that covers the seed and the sample."
    yield Drawing("limits", "methods", limit_plots.method_comparison(study.scan, style, study.recommends), caption)
    if not limit:  # the other figures are of a limit's bands
        return

    level = limit.confidence_level
    methods = [study.asked.method]
    if study.alternative and study.alternative.method != study.asked.method:
        methods.append(study.alternative.method)
    for method in methods:
        caption = f"The expected limit of {method} against k, before any fit to data."
        caption += " The line and the bands are the standard binning's."
        figure = limit_plots.limit_against_k(study.scan, method, level, style)
        yield Drawing("limits", f"limit against k {method}", figure, caption)


def workspace(
    style: Style,
    workspace_yields: WorkspaceYieldsRecord,
    limit: fits.LimitRecord | None = None,
    measured: MeasurementRecord | None = None,
) -> Iterator[Drawing]:
    """Yield the bins of a workspace, which has no histograms of ours, and unless it is `measured` the limit."""
    totals = workspace_yields.summary
    style = replace(style, processes=processes_of(workspace_yields, style.processes))
    if limit and not measured:
        row = limit_plots.LimitRow("", limit.expected, limit.observed)
        figure = limit_plots.limits_side_by_side([row], limit.confidence_level, style)
        yield Drawing("result", "limit", figure, "The limit, with the bands that background alone would give.")
        yield from _ranked(style, totals)
    shown = {name: replace(distribution, name="Bin") for name, distribution in totals.channels.items()}
    yield from _all_channels(style, totals, shown, fitted=False)
    if totals.fit:
        yield from _all_channels(style, totals, shown, fitted=True)


def parts(style: Style, compatibility: CompatibilityRecord) -> Iterator[Drawing]:
    """Yield the limits and the signal strengths of the channels, eras or analyses, side by side."""
    rows = []
    for limit in compatibility.limits:
        rows.append(limit_plots.LimitRow(style.channel(limit.name), limit.expected, limit.observed))
    figure = limit_plots.limits_side_by_side(rows, compatibility.confidence_level, style)
    yield Drawing("parts", "limits of parts", figure, "The limit from each part alone, and from all together.")
    caption = "One fit with a signal strength for each part, in which they share the nuisance parameters."
    figure = strengths_side_by_side(compatibility, style)
    yield Drawing("parts", "strengths of parts", figure, _with_notes(caption, compatibility))
