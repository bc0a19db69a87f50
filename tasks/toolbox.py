"""Closer looks at a fit, and limits for a whole patchset."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import luigi

from analysis.errors import AnalysisError
from analysis.support.text import safe_name
from tasks.core import terminal
from tasks.core.outputs import Input, Output
from tasks.core.parallel import parallel_map
from tasks.core.step import Step
from tasks.fit import BANDS, FitTask, Table
from tasks.fit_options import checked_level, json_file, listed, number, pairs
from tasks.toys import WithCalculator, WithToys, without_range_warnings


class FitParameters(FitTask):
    """Every parameter's best value and error, and the correlation matrix."""

    step = Step("analysis.steps.fits.diagnostics:fit_parameters")
    file_name, record = "parameters.json", "ParametersRecord"

    def table(self, result: Any) -> Table:
        rows = []
        for name, correlations in zip(result.values, result.correlation, strict=True):
            others = [pair for pair in zip(result.values, correlations, strict=True) if pair[0] != name and pair[1]]
            strongest = max(others, key=lambda pair: abs(pair[1]), default=("", ""))
            rows.append([name, result.values[name], result.errors[name], *strongest])
        return "Parameters", ["parameter", "value", "error", "most correlated with", "by"], rows


class ComputeBreakdown(FitTask):
    """The error of the signal strength by group of uncertainties, MC statistics and data statistics."""

    groups = luigi.Parameter(default="", description="such as jets=JET_*,jets=JER,b=FT_*; default: the configuration's")

    step = Step(
        "analysis.steps.fits.diagnostics:break_down", ("uncertainties", "normalisations", "nuisances", "fit.groups")
    )
    file_name, record = "breakdown.json", "BreakdownRecord"

    @property
    def step_config(self) -> Any:
        return None if self.workspace or self.groups else self.analysis

    def arguments(self) -> dict[str, Any]:
        groups: dict[str, list[str]] = {}
        for group, pattern in pairs(self.groups, "--groups", "jets=JET_*,jets=JER"):
            groups.setdefault(group, []).append(pattern)
        return {"groups": groups}

    def table(self, result: Any) -> Table:
        parts = [result.total, result.data_statistics, result.systematics, result.mc_statistics, *result.groups]
        rows = [[part.name, part.down, part.up] for part in parts]
        return f"Error of mu = {result.mu:.4g}", ["source", "down", "up"], rows


class ScanLikelihood(FitTask):
    """The profile likelihood and the 68% interval of any parameter, or of two together."""

    parameters = luigi.Parameter(default="mu", description="one name, or two separated by a comma; default: mu")

    step = Step("analysis.steps.fits.diagnostics:scan_likelihood")
    file_name, record = "likelihood_scan.json", "LikelihoodScanRecord"

    def arguments(self) -> dict[str, Any]:
        if len(listed(self.parameters)) not in (1, 2):
            raise AnalysisError(f"--parameters {self.parameters}: give one name, or two separated by a comma")
        return {"names": listed(self.parameters)}

    def table(self, result: Any) -> Table:
        title = f"Likelihood scan, correlation {result.pair.correlation:.2f}" if result.pair else "Likelihood scan"
        rows = [[each.name, each.value, each.low, each.high] for each in result.scans]
        return title, ["parameter", "value", "68% from", "to"], rows


class InjectSignal(FitTask):
    """Fit Asimov data and toys with known signal strengths, to see whether they come back."""

    mus = luigi.Parameter(default="0,1,2", description="the signal strengths to inject; default: 0,1,2")
    toys = luigi.IntParameter(default=1_000, description="for each of them, or 0 for a quick test; default: 1000")
    seed = WithToys.seed

    step = Step("analysis.steps.fits.diagnostics:inject_signals")
    file_name, record = "injection.json", "InjectionRecord"

    def arguments(self) -> dict[str, Any]:
        if self.inject or not listed(self.mus):
            raise AnalysisError("InjectSignal takes its signal strengths as --mus, such as --mus 0,1,2")
        return {"mus": [number(mu, "--mus") for mu in listed(self.mus)], "toys": self.toys, "seed": self.seed}

    def table(self, result: Any) -> Table:
        header = ["injected", "fitted", "68% from", "to", "toys: 16%", "median", "84%", "covered"]
        rows = []
        for point in result.injections:
            lower, median, upper = point.toy_quantiles
            toys = [lower, f"{median:.3g} ± {point.median_error:.2g}", upper, point.coverage]
            rows.append([point.injected, point.fitted, point.low, point.high, *toys])
        return "Signal injection", header, rows


class ComputePatchsetLimits(WithCalculator, WithToys):
    """A table of upper limits from a background-only workspace and its HEPData patchset."""

    workspace = luigi.Parameter(description="the background-only pyhf workspace")
    patchset = luigi.Parameter(description="its patchset")
    confidence_level = luigi.FloatParameter(default=0.95, description="default: 0.95")

    step = Step("analysis.steps.fits.diagnostics:limits_of_patchset")

    @property
    def label(self) -> str:
        return safe_name(Path(self.patchset).stem)

    def input(self) -> list[Input]:
        return self._files

    @cached_property
    def _files(self) -> list[Input]:
        return [json_file(self.workspace), json_file(self.patchset)]

    def output(self) -> Output:
        return self.target("patchset_limits.json", "analysis.records.fit:PatchsetRecord")

    def run(self) -> None:
        def mapper(function: Callable[[Any], Any], patches: Sequence[Any]) -> Iterator[Any]:
            report = terminal.progress(self.title)
            for done, row in enumerate(parallel_map(function, patches), 1):
                report(done / len(patches), f"of {len(patches):,} patches")
                yield row

        (background, patchset), level = (each.load() for each in self.input()), checked_level(self.confidence_level)
        try:
            with without_range_warnings():
                result = self.step(background, patchset, mapper, level, **self.toy_arguments())
        except AnalysisError as error:
            raise AnalysisError(f"{self.patchset}: {error}") from error
        self.output().dump(result)

    def show(self) -> None:
        result, rows = self.output().load(), []
        for patch in result.patches:
            if limit := patch.limit:
                for warning in limit.warnings:
                    terminal.say(f"warning: {patch.name}: {warning}")
                rows.append([patch.name, *patch.values.values(), limit.observed, *limit.expected, limit.calculator])
            else:
                terminal.say(f"warning: {patch.name} has no limit: {patch.problem}")
        header = ["patch", *result.patches[0].values, "observed", *BANDS, "calculator"]
        terminal.show_table(f"{100 * result.confidence_level:g}% CL upper limits on mu", header, rows)
        super().show()
