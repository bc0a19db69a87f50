"""Which figures the report holds, and what their captions say. One function for each of `GROUPS`."""

from collections.abc import Iterator
from typing import NamedTuple

from matplotlib.figure import Figure

from analysis.names import counted
from analysis.plots import centres, classifier, stacks
from analysis.plots import fit as fit_plots
from analysis.plots import limits as limit_plots
from analysis.plots.style import Style
from analysis.records import fit as fits
from analysis.records.bins import FittedBins
from analysis.records.classifier import ComparisonRecord, PerformanceRecord, TrainingRecord
from analysis.records.scan import BiasRecord, ScanRecord
from analysis.records.yields import BinnedYields
from analysis.report.answer import Answer

TOP_BINS = 25


class Drawing(NamedTuple):
    """`name` is unique, and may end in users' text. The page places a figure by its `section`."""

    section: str
    name: str
    figure: Figure
    caption: str


def _numbered(kind: str, position: int, subject: str) -> str:
    return f"{kind} {position} {subject}" if subject else kind


def scores(style: Style, performance: PerformanceRecord) -> Iterator[Drawing]:
    caption = "ROC curves: each class's score against all other processes, weighted by yield."
    yield Drawing("classifier", "roc", classifier.roc_curves(performance, style), caption)
    caption = "Confusion matrix: the class in which each process has its highest score. A row sums to 100%."
    yield Drawing("classifier", "confusion", classifier.confusion_matrix(performance, style), caption)
    for index, name in enumerate(performance.classes):
        figure = stacks.score_stack(performance, index, style)
        caption = f"Events whose highest score is {style.label(name)}."
        yield Drawing("scores", _numbered("score", index, name), figure, caption)


def training(style: Style, training: TrainingRecord) -> Iterator[Drawing]:
    if training.kind == "svm":
        caption = "The SVM's search for C and gamma. Each stage, in smaller squares, narrows around the best point."
        yield Drawing("classifier", "svm search", classifier.svm_search(training, style), caption)
    else:
        caption = f"Training curves of the {len(training.folds)} folds."
        yield Drawing("classifier", "training", classifier.training_curves(training, style), caption)


def bins(all_eras: Style, binning: FittedBins, histograms: BinnedYields) -> Iterator[Drawing]:
    classes = histograms.classes
    for index, (key, channel) in enumerate(histograms.channels.items()):
        section, name = f"bins {key}", key if len(histograms.channels) > 1 else ""
        style = all_eras.in_era(binning.channels[key].era)
        caption = "All bins before the fit, in order of signal yield, and their S / √B."
        yield Drawing(section, _numbered("bins", index, name), stacks.bin_stack(channel, style, name), caption)
        if len(channel.centres) > TOP_BINS:
            figure = stacks.bin_stack(channel, style, name, TOP_BINS)
            caption = f"The {TOP_BINS} bins with the most signal."
            yield Drawing(section, _numbered("top bins", index, name), figure, caption)
        if len(classes) > 2:
            figure = centres.radars(channel, classes, style, name)
            caption = (
                "The centres of the bins with the most signal: the mean score of each class, on a square-root scale."
            )
        else:
            figure, caption = centres.centre_lines(channel, classes, style, name), "The centres of the bins."
        yield Drawing(section, _numbered("centres", index, name), figure, caption)


def fit(
    style: Style,
    binning: FittedBins,
    best_fit: fits.BestFitRecord,
    impacts: fits.ImpactsRecord,
    postfit: fits.PostfitRecord,
    significance: fits.SignificanceRecord,
    goodness_of_fit: fits.GoodnessOfFitRecord,
) -> Iterator[Drawing]:
    caption = "The profile likelihood of the signal strength, which may be negative here."
    yield Drawing("fit", "likelihood scan", fit_plots.likelihood_scan(best_fit, style), caption)
    if count := len(impacts.parameters):
        shown = f"the {fit_plots.MAX_IMPACTS} largest of " if count > fit_plots.MAX_IMPACTS else ""
        caption = f"Pulls and impacts of {shown}{counted(count, 'nuisance parameter')}."
        if impacts.injected is not None:
            caption += f" The Asimov data hold a signal with μ = {impacts.injected:g}."
        caption += "".join(f" {warning}" for warning in impacts.warnings)
        yield Drawing("fit", "impacts", fit_plots.impacts(impacts, style), caption)
    yield Drawing("fit", "significance", fit_plots.significance(significance, style), "The discovery significance.")
    if goodness_of_fit.p_value is not None:
        caption = "Goodness of fit. The χ² distribution holds if most bins have several events."
        if goodness_of_fit.toys:
            caption += " The p-value is from toy experiments instead."
        if goodness_of_fit.blind:
            caption += " Asimov data fit perfectly by construction."
        yield Drawing("fit", "goodness of fit", fit_plots.goodness_of_fit(goodness_of_fit, style), caption)
    for index, channel in enumerate(postfit.channels):
        name = channel.name if len(postfit.channels) > 1 else ""
        era = binning.channels[channel.name].era
        figure = stacks.postfit_stack(channel, postfit.mu, postfit.blind, style.in_era(era), name)
        caption = f"All bins after the fit to {postfit.data}{'' if postfit.blind else ' data'}, with μ ≥ 0."
        yield Drawing(f"bins {channel.name}", _numbered("postfit", index, name), figure, caption)


def comparison(style: Style, comparison: ComparisonRecord) -> Iterator[Drawing]:
    for index, row in enumerate(comparison.rows):
        name = _numbered("response", index, f"{row.kind} {row.feature_set}")
        caption = f"{row.kind.upper()} on the features “{row.feature_set}”."
        yield Drawing("comparison", name, classifier.response(row, style), caption)


def limits(style: Style, limit: fits.LimitRecord, bias: BiasRecord, scan: ScanRecord) -> Iterator[Drawing]:
    answer, level = Answer.of(limit, bias, scan), limit.confidence_level
    rows = [(f"This report\n{limit.method}, k = {limit.k}", limit.expected, limit.observed)]
    caption = "The limit. The expected limits follow the background-only fit to the data."
    if limit.blind:  # the limits of other binnings are from before any fit to data, so only then do they compare
        others = {"Standard": answer.scan.standard, "Recommended": answer.alternative or answer.asked}
        rows += [
            (f"{role}\n{p.method}, k = {p.k}", p.expected, None) for role, p in others.items() if p != answer.asked
        ]
        caption = "The limits from all simulated events."
    yield Drawing("limits", "limit", limit_plots.limit_bands(rows, level, style), caption)
    caption = "Each method's gain over the standard binning, with an error that covers the seed and the sample."
    yield Drawing("limits", "methods", limit_plots.method_comparison(answer.scan, style, answer.recommends), caption)
    for method in dict.fromkeys([answer.asked.method, (answer.alternative or answer.asked).method]):
        caption = f"The expected limit of {method} against k, before any fit to data."
        caption += " The line and the bands are the standard binning's."
        figure = limit_plots.limit_against_k(scan, method, level, style)
        yield Drawing("limits", f"limit against k {method}", figure, caption)
    caption = f"Expected limits from both halves, as means over {bias.splits} splits in both directions."
    yield Drawing("bias", "bias test", limit_plots.bias_test(bias, level, style), caption)
