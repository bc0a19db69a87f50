"""All the results that a report is about."""

from dataclasses import dataclass

from analysis.config import Analysis
from analysis.events.bookkeeping.summary import DatasetSummary
from analysis.inference.engine.ranges import is_about_a_range
from analysis.records import fit
from analysis.records.bins import FittedBins
from analysis.records.checks import BestBinsRecord, ClassifierChecksRecord, TemplatesRecord
from analysis.records.classifier import ComparisonRecord, PerformanceRecord, TrainingRecord
from analysis.records.combination import CombinationRecord
from analysis.records.distributions import DistributionsRecord
from analysis.records.hypotheses import HypothesisScan
from analysis.records.scan import BiasRecord, ScanRecord
from analysis.records.selection import CutflowRecord
from analysis.records.strengths import StrengthsRecord
from analysis.records.totals import YieldSummary
from analysis.records.workspace_results import CompatibilityRecord, WorkspaceYieldsRecord
from analysis.records.yields import BinnedYields
from analysis.report import hypotheses, words
from analysis.report.binnings import BinningStudy
from analysis.report.compatibility import compatibility_sentence


@dataclass(frozen=True)
class Results:
    """All that the page reports. The task, the templates and the groups of figures know each by its name here."""

    cutflow: CutflowRecord
    binning: FittedBins
    histograms: BinnedYields
    limit: fit.LimitRecord
    significance: fit.SignificanceRecord
    best_fit: fit.BestFitRecord
    impacts: fit.ImpactsRecord
    parameters: fit.ParametersRecord
    breakdown: fit.BreakdownRecord
    injection: fit.InjectionRecord
    totals: YieldSummary
    best_bins: BestBinsRecord
    goodness_of_fit: fit.GoodnessOfFitRecord
    bias: BiasRecord | None = None
    scan: ScanRecord | None = None
    performance: PerformanceRecord | None = None
    training: TrainingRecord | None = None
    checks: ClassifierChecksRecord | None = None
    comparison: ComparisonRecord | None = None
    distributions: DistributionsRecord | None = None
    templates: TemplatesRecord | None = None
    hypotheses: HypothesisScan | None = None
    strengths: StrengthsRecord | None = None
    compatibility: CompatibilityRecord | None = None

    @property
    def study(self) -> BinningStudy | None:
        """The study of binnings, or None if there is no binning to choose."""
        return BinningStudy.of(self.limit, self.histograms, self.bias, self.scan)

    def sentences(self, config: Analysis) -> list[str]:
        """Return the result in words, the most important sentence first."""
        if config.plots.measurement:
            result = words.strength_sentence(self.best_fit)
        else:
            result = words.limit_sentence(self.limit, self.histograms)
        if not (self.hypotheses and config.hypotheses):
            return [result]
        shown = f"{self.hypotheses.parameter} {config.hypotheses.shown} {self.hypotheses.unit}".strip()
        return [*hypotheses.sentences(self.hypotheses), f"All else is for {shown}.", result]

    def range_warnings(self, config: Analysis) -> list[str]:
        """Return the warnings to be read before the result, which say that a parameter's range limits it."""
        return [warning for warning in self._warnings(config) if is_about_a_range(warning)]

    def other_warnings(self, config: Analysis) -> list[str]:
        """Return the warnings to be read after the result."""
        return [warning for warning in self._warnings(config) if not is_about_a_range(warning)]

    def _warnings(self, config: Analysis) -> list[str]:
        """Return the warnings of the results at the top of the page, once each. The others stand in captions."""
        shown: list[fit.FitRecord] = [] if config.plots.measurement else [self.limit, self.significance]
        if config.plots.measurement or not self.limit.blind:
            shown.append(self.best_fit)
        if self.strengths:
            shown.append(self.strengths)
        warnings: list[str] = []
        if self.hypotheses:
            warnings += filter(is_about_a_range, self.hypotheses.warnings)
        for result in shown:
            warnings += result.warnings
        return list(dict.fromkeys(warnings + self.totals.warnings))

    def shown_datasets(self, config: Analysis) -> dict[str, DatasetSummary]:
        """Return the cutflows that may be shown, by dataset.

        While blind, collisions are left out: with the visible bins, their number would give away the blinded ones.
        """
        shown = {}
        for name, summary in self.cutflow.sources.items():
            if name not in config.all_datasets:
                continue
            is_hidden = self.limit.blind and config.all_datasets[name].entry.data
            if not is_hidden:
                shown[name] = summary
        return shown


@dataclass(frozen=True)
class WorkspaceResults:
    """All that the page on a workspace or a combination reports, under the same names as in `Results`."""

    limit: fit.LimitRecord
    significance: fit.SignificanceRecord
    best_fit: fit.BestFitRecord
    impacts: fit.ImpactsRecord
    parameters: fit.ParametersRecord
    breakdown: fit.BreakdownRecord
    goodness_of_fit: fit.GoodnessOfFitRecord
    workspace_yields: WorkspaceYieldsRecord
    combination: CombinationRecord | None = None
    compatibility: CompatibilityRecord | None = None

    def sentences(self) -> list[str]:
        """Return the result in words, the most important sentence first."""
        sentences = [f"The {words.limit_clause(self.limit)}."]
        if not self.limit.blind:
            sentences.append(words.strength_sentence(self.best_fit))
            if self.compatibility:
                sentences.append(compatibility_sentence(self.compatibility))
        return sentences

    def warnings(self) -> list[str]:
        """Return the warnings of the results at the top of the page, once each, and those about ranges first."""
        warnings = self.limit.warnings + self.significance.warnings + self.workspace_yields.warnings
        if not self.limit.blind:
            warnings += self.best_fit.warnings
        return sorted(dict.fromkeys(warnings), key=is_about_a_range, reverse=True)
