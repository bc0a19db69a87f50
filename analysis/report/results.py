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
from analysis.records.cross_sections import CrossSectionsRecord
from analysis.records.distributions import DistributionsRecord
from analysis.records.hypotheses import HypothesisScan
from analysis.records.measurement import MeasurementRecord
from analysis.records.scan import Bias, BiasRecord, ScanRecord
from analysis.records.selection import CutflowRecord
from analysis.records.strengths import StrengthsRecord
from analysis.records.totals import YieldSummary
from analysis.records.workspace_results import CompatibilityRecord, WorkspaceYieldsRecord
from analysis.records.yields import BinnedYields
from analysis.report import hypotheses, words
from analysis.report.binnings import BinningStudy
from analysis.report.compatibility import compatibility_sentence
from analysis.report.measurement import measurement_sentences


@dataclass(frozen=True, kw_only=True)
class MainResults:
    """What a page leads with: the results of a search, or the `measured` parameters of interest.

    A measurement has a limit only if `mu` is among its parameters, and an `expected_measurement` only beside data.
    """

    limit: fit.LimitRecord | None = None
    significance: fit.SignificanceRecord | None = None
    best_fit: fit.BestFitRecord | None = None
    measured: MeasurementRecord | None = None
    expected_measurement: MeasurementRecord | None = None
    cross_sections: CrossSectionsRecord | None = None

    @property
    def main_fit(self) -> fit.FitRecord:
        """The measurement, or else the limit."""
        result = self.measured or self.limit
        assert result
        return result

    def _measurement_sentences(self, measured: MeasurementRecord) -> list[str]:
        sentences = measurement_sentences(measured, self.cross_sections)
        if self.limit:
            sentences.append(f"The {words.limit_clause(self.limit)}.")
        return sentences

    def _fit_warnings(self, is_strength: bool) -> list[str]:
        """Return the warnings of the results at the top of the page. `is_strength` says that the result is mu."""
        shown: list[fit.FitRecord | None]
        if self.measured:
            shown = [self.measured, self.limit]
        elif is_strength:
            shown = [self.best_fit]
        else:
            shown = [self.limit, self.significance, None if self.main_fit.blind else self.best_fit]
        warnings = []
        for result in filter(None, shown):
            warnings += result.warnings
        return warnings


@dataclass(frozen=True)
class Results(MainResults):
    """All that the page reports. The task, the templates and the groups of figures know each by its name here."""

    cutflow: CutflowRecord
    binning: FittedBins
    histograms: BinnedYields
    impacts: fit.ImpactsRecord
    parameters: fit.ParametersRecord
    breakdown: fit.BreakdownRecord
    totals: YieldSummary
    goodness_of_fit: fit.GoodnessOfFitRecord
    injection: fit.InjectionRecord | None = None
    best_bins: BestBinsRecord | None = None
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
        """The study of binnings, or None if no others were scanned or there is no binning to choose."""
        return BinningStudy.of(None if self.measured else self.limit, self.histograms, self.bias, self.scan)

    @property
    def own_bias(self) -> Bias | None:
        """The bias test of the report's bins, or None if they are frozen or all fixed."""
        if not (self.bias and self.histograms.has_learned_bins):
            return None
        return next(test for test in self.bias.tests if test.k == self.histograms.k)

    @property
    def quantity(self) -> str:
        """What binnings are judged by."""
        return "interval" if self.measured else "limit"

    def sentences(self, config: Analysis) -> list[str]:
        """Return the result in words, the most important sentence first."""
        if self.measured:
            result = self._measurement_sentences(self.measured)
        elif config.plots.measurement and self.best_fit:
            result = [words.strength_sentence(self.best_fit)]
        else:
            assert self.limit
            result = [words.limit_sentence(self.limit, self.histograms)]
        if not (self.hypotheses and config.hypotheses):
            return result
        shown = f"{self.hypotheses.parameter} {config.hypotheses.shown} {self.hypotheses.unit}".strip()
        return [*hypotheses.sentences(self.hypotheses), f"All else is for {shown}.", *result]

    def range_warnings(self, config: Analysis) -> list[str]:
        """Return the warnings to be read before the result, which say that a parameter's range limits it."""
        return [warning for warning in self._warnings(config) if is_about_a_range(warning)]

    def other_warnings(self, config: Analysis) -> list[str]:
        """Return the warnings to be read after the result."""
        return [warning for warning in self._warnings(config) if not is_about_a_range(warning)]

    def _warnings(self, config: Analysis) -> list[str]:
        """Return the warnings of the results at the top of the page, once each. The others stand in captions."""
        warnings: list[str] = []
        if self.hypotheses:
            warnings += filter(is_about_a_range, self.hypotheses.warnings)
        warnings += self._fit_warnings(config.plots.measurement)
        if self.strengths:
            warnings += self.strengths.warnings
        return list(dict.fromkeys(warnings + self.totals.warnings))

    def shown_datasets(self, config: Analysis) -> dict[str, DatasetSummary]:
        """Return the cutflows that may be shown, by dataset.

        While blind, collisions are left out: with the visible bins, their number would give away the blinded ones.
        """
        shown = {}
        for name, summary in self.cutflow.sources.items():
            if name not in config.all_datasets:
                continue
            is_hidden = self.histograms.blind and config.all_datasets[name].entry.data
            if not is_hidden:
                shown[name] = summary
        return shown


@dataclass(frozen=True)
class WorkspaceResults(MainResults):
    """All that the page on a workspace or a combination reports, under the same names as in `Results`."""

    impacts: fit.ImpactsRecord
    parameters: fit.ParametersRecord
    breakdown: fit.BreakdownRecord
    goodness_of_fit: fit.GoodnessOfFitRecord
    workspace_yields: WorkspaceYieldsRecord
    combination: CombinationRecord | None = None
    compatibility: CompatibilityRecord | None = None

    def sentences(self) -> list[str]:
        """Return the result in words, the most important sentence first."""
        if self.measured:
            return self._measurement_sentences(self.measured)
        assert self.limit and self.best_fit
        sentences = [f"The {words.limit_clause(self.limit)}."]
        if not self.limit.blind:
            sentences.append(words.strength_sentence(self.best_fit))
            if self.compatibility:
                sentences.append(compatibility_sentence(self.compatibility))
        return sentences

    def warnings(self) -> list[str]:
        """Return the warnings of the results at the top of the page, once each, and those about ranges first."""
        warnings = self._fit_warnings(is_strength=False) + self.workspace_yields.warnings
        return sorted(dict.fromkeys(warnings), key=is_about_a_range, reverse=True)
