"""The best fit and closer looks at it, on our own workspace or on anyone's."""

import abc
from typing import Any, NamedTuple

import luigi

from analysis.errors import AnalysisError
from tasks.base import load_all
from tasks.bins import BinnedTask, BuildHistograms
from tasks.blinding import Blindable
from tasks.combination import CombineWorkspaces, WorkspaceTask, show_joined
from tasks.core import terminal
from tasks.core.fit_options import (
    SEED,
    parse_list,
    parse_number,
    parse_pairs,
    parse_values,
    without_range_warnings,
)
from tasks.core.outputs import Output
from tasks.core.step import Step
from tasks.core.workflow import Outputs


class Table(NamedTuple):
    """What a fit task prints of its result."""

    title: str
    header: list[str]
    rows: list[Any]


class FitTask(WorkspaceTask):
    """A fit. Its `step` takes a `FitInput` and the `arguments`, and returns the `record` of `analysis.records.fit`."""

    inject = luigi.Parameter(default="", description="fit Asimov data instead, with this mu or such as c=1,d=0")
    poi = luigi.Parameter(default="", description="the parameter that the result is about; default: the first")
    fix = luigi.Parameter(default="", description="parameters to hold, such as mu=0,jes=1")
    mask = luigi.Parameter(default="", description="channels to leave out, separated by commas")

    step: Step
    file_name: str
    record: str
    fits_mu = False
    """Whether it is about the signal strength, also in an analysis that has `parameters`."""
    exclude_index = True

    def arguments(self) -> dict[str, Any]:
        """Return the keyword arguments of the step."""
        return {}

    def edits(self) -> dict[str, Any]:
        """Return --inject, --fix, --mask and --poi as the fields of a `FitInput`."""
        edits: dict[str, Any] = {"fixed": parse_values(self.fix, "--fix"), "masked": parse_list(self.mask)}
        if "=" in str(self.inject):
            edits["injected_values"] = parse_values(self.inject, "--inject")
        elif self.inject != "":
            edits["injected"] = parse_number(self.inject, "--inject")
        if self.poi:
            edits["poi"] = self.poi
        return edits

    def options(self) -> dict[str, Any]:
        return super().options() | self.arguments() | self.edits()

    def requires(self) -> Any:
        """Return the task that builds the workspace, or nothing for a single file."""
        if self.is_put_together:
            return self.combining()
        return [] if self.workspace else BuildHistograms.req(self)

    def combining(self) -> CombineWorkspaces:
        """Return the task that puts its workspace together."""
        if self.workspace:
            return CombineWorkspaces.req(self)
        own = self.own_workspace(BuildHistograms.req(self))
        return CombineWorkspaces.req(self, own_file=own.basename)

    def input(self) -> dict[str, Any]:
        if self.is_put_together:
            return self.combining().fit_inputs()
        if self.workspace:
            (file,) = self.file_inputs.values()
            return {"workspace": file}
        building = self.requires()
        return {"histograms": building.output()["histograms"], "workspace": self.own_workspace(building)}

    def own_workspace(self, building: BuildHistograms) -> Output:
        """Return that workspace of the analysis which has the parameter that this task is about."""
        if self.poi in self.analysis.parameters or self.poi in self.analysis.strengths:
            return building.parameters_workspace()
        if self.fits_mu or self.poi == "mu":
            return building.search_workspace()
        return building.output()["workspace"]

    def output(self) -> Output:
        return self.target(self.file_name, f"analysis.records.fit:{self.record}")

    def run(self, **more: Any) -> Any:
        """Call the step, with `more` arguments if a subclass has any. An error gets the name of the workspace."""
        from analysis.steps.fits.fit import FitInput

        fit_input = FitInput(**load_all(self.input()), **self.edits())
        try:
            with without_range_warnings():
                result = self.step(fit_input, **self.arguments(), **more)
        except AnalysisError as error:
            path = self.workspace or self.input()["workspace"].abspath
            raise AnalysisError(f"{path}: {error}") from error
        self.output().dump(result)

    @abc.abstractmethod
    def table(self, result: Any) -> Table:
        """Return what to print of the record."""

    def notes(self, result: Any) -> list[str]:
        """Return what the title of the table says about how the result was obtained."""
        notes = [self.label]
        if result.data != "observed":
            notes.append(result.data)
        for name, value in result.fixed.items():
            notes.append(f"{name} = {value:g}")
        for name in result.masked:
            notes.append(f"without {name}")
        return notes

    def show(self) -> None:
        result = self.output().load()
        for warning in result.warnings:
            terminal.say(f"warning: {warning}")
        show_joined(result.joined)
        title, header, rows = self.table(result)
        notes = ", ".join(self.notes(result))
        terminal.show_table(f"{title} ({notes})", header, rows)
        super().show()


class FitSignalStrength(FitTask):
    """The best-fit signal strength, its 68% interval and the likelihood scan."""

    step = Step("analysis.steps.fits.fit:fit_signal_strength")
    file_name = "best_fit.json"
    record = "BestFitRecord"
    fits_mu = True

    def table(self, result: Any) -> Table:
        row = [result.mu, result.low, result.high]
        return Table("Signal strength", [result.poi, "68% from", "to"], [row])


class ComputeImpacts(FitTask):
    """The pull of each nuisance parameter, and its impact on the signal strength."""

    step = Step("analysis.steps.fits.fit:compute_impacts")
    file_name = "impacts.json"
    record = "ImpactsRecord"

    def table(self, result: Any) -> Table:
        rows = []
        for impact in result.ranking()[:20]:
            pull = [impact.value, impact.error] if impact.has_pull else ["", ""]
            rows.append([impact.name, *pull, impact.postfit_up, impact.postfit_down])
        return Table(
            f"Largest impacts on {result.poi}", ["parameter", "value", "error", "impact up", "impact down"], rows
        )


class ComputePostfit(FitTask):
    """The yields after the fit."""

    step = Step("analysis.steps.fits.fit:compute_postfit")
    file_name = "postfit.json"
    record = "PostfitRecord"

    def table(self, result: Any) -> Table:
        rows = []
        for channel in result.channels:
            for process, yields in channel.samples.items():
                rows.append([channel.name, process, sum(yields)])
        return Table("Post-fit yields", ["channel", "process", "yield"], rows)


class FitParameters(FitTask):
    """Every parameter's best value and error, and the correlation matrix."""

    step = Step("analysis.steps.fits.diagnostics:fit_parameters")
    file_name = "parameters.json"
    record = "ParametersRecord"

    def table(self, result: Any) -> Table:
        rows = []
        for name, correlations in zip(result.values, result.correlation, strict=True):
            others = {}
            for other, correlation in zip(result.values, correlations, strict=True):
                if other != name and correlation:
                    others[other] = correlation
            strongest = max(others, key=lambda other: abs(others[other]), default="")
            rows.append([name, result.values[name], result.errors[name], strongest, others.get(strongest, "")])
        return Table("Parameters", ["parameter", "value", "error", "most correlated with", "by"], rows)


class ComputeBreakdown(FitTask):
    """The error of the signal strength by group of uncertainties, MC statistics and data statistics."""

    groups = luigi.Parameter(default="", description="such as jets=JET_*,jets=JER,b=FT_*; default: the configuration's")

    step = Step(
        "analysis.steps.fits.diagnostics:break_down", ("uncertainties", "normalisations", "nuisances", "fit.groups")
    )
    file_name = "breakdown.json"
    record = "BreakdownRecord"

    @property
    def step_config(self) -> Any:
        """The configuration, or None where the groups are not to come from it."""
        return None if self.workspace or self.groups else self.analysis

    def arguments(self) -> dict[str, Any]:
        groups: dict[str, list[str]] = {}
        for group, pattern in parse_pairs(self.groups, "--groups", "jets=JET_*,jets=JER"):
            groups.setdefault(group, []).append(pattern)
        return {"groups": groups}

    def table(self, result: Any) -> Table:
        parts = [result.total, result.data_statistics, result.systematics, result.mc_statistics, *result.groups]
        rows = [[part.name, part.down, part.up] for part in parts]
        return Table(f"Error of {result.poi} = {result.mu:.4g}", ["source", "down", "up"], rows)


class ScanLikelihood(FitTask):
    """The profile likelihood and the 68% interval of any parameter, or of two together."""

    parameters = luigi.Parameter(default="", description="one name, or two separated by a comma; default: the --poi")

    step = Step("analysis.steps.fits.diagnostics:scan_likelihood")
    file_name = "likelihood_scan.json"
    record = "LikelihoodScanRecord"

    def arguments(self) -> dict[str, Any]:
        names = parse_list(self.parameters)
        if len(names) > 2:
            raise AnalysisError(f"--parameters {self.parameters}: give one name, or two separated by a comma")
        return {"names": names}

    def table(self, result: Any) -> Table:
        title = "Likelihood scan"
        if result.pair:
            title += f", correlation {result.pair.correlation:.2f}"
        rows = [[scan.name, scan.value, scan.low, scan.high] for scan in result.scans]
        return Table(title, ["parameter", "value", "68% from", "to"], rows)


class InjectSignal(FitTask):
    """Fit Asimov data and toys with known signal strengths, to see whether they come back."""

    mus = luigi.Parameter(default="0,1,2", description="the signal strengths to inject; default: 0,1,2")
    toys = luigi.IntParameter(default=1_000, description="for each of them, or 0 for a quick test; default: 1000")
    seed = SEED

    step = Step("analysis.steps.fits.diagnostics:inject_signals")
    file_name = "injection.json"
    record = "InjectionRecord"
    fits_mu = True

    def arguments(self) -> dict[str, Any]:
        texts = parse_list(self.mus)
        if self.inject or not texts:
            raise AnalysisError("InjectSignal takes its signal strengths as --mus, such as --mus 0,1,2")
        mus = [parse_number(text, "--mus") for text in texts]
        return {"mus": mus, "toys": self.toys, "seed": self.seed}

    def table(self, result: Any) -> Table:
        header = ["injected", "fitted", "68% from", "to", "toys: 16%", "median", "84%", "covered"]
        rows = []
        for point in result.injections:
            lower, median, upper = point.toy_quantiles
            toys = [lower, f"{median:.3g} ± {point.median_error:.2g}", upper, point.coverage]
            rows.append([point.injected, point.fitted, point.low, point.high, *toys])
        return Table("Signal injection", header, rows)


class WriteDatacard(BinnedTask, Blindable):
    """Export the workspace as a shape datacard for CMS Combine."""

    step = Step("analysis.steps.fits.fit:export_datacard")

    def requires(self) -> BuildHistograms:
        return BuildHistograms.req(self)

    def output(self) -> Outputs:
        return {"shapes": self.target("shapes.root"), "datacard": self.target("datacard.txt")}

    def run(self) -> None:
        files = self.step(self.input()["workspace"].load())
        for target in self.output().values():
            target.dump(files[target.basename])
