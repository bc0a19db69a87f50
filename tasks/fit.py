"""Results of the likelihood fit, on our own workspace or on anyone's."""

import abc
import hashlib
import json
from functools import cached_property
from pathlib import Path
from typing import Any

import luigi

from analysis.errors import AnalysisError
from analysis.names import safe_name
from tasks import terminal
from tasks.bins import BinnedTask, BuildHistograms
from tasks.blinding import Blindable
from tasks.outputs import Input, Output
from tasks.stage import Stage
from tasks.workflow import Outputs

BANDS = ["-2 sigma", "-1 sigma", "median", "+1 sigma", "+2 sigma"]
MAX_WORKSPACE_BYTES = 1 << 30
Table = tuple[str, list[str], list[Any]]
"""A title, a header and rows."""


class FitTask(BinnedTask, Blindable):
    """Its stage takes a `FitInput` and the `arguments`, and returns the `record` of `analysis.records.fit`."""

    workspace = luigi.Parameter(default="", description="a pyhf workspace to fit instead of the analysis' own")

    stage: Stage
    file_name: str
    record: str
    exclude_index = True

    @property
    def label(self) -> str:
        return safe_name(Path(self.workspace).stem) if self.workspace else super().label

    def arguments(self) -> dict[str, Any]:
        return {}

    def options(self) -> dict[str, Any]:
        return super().options() | self.arguments()

    def requires(self) -> Any:
        return [] if self.workspace else BuildHistograms.req(self)

    def input(self) -> dict[str, Any]:
        return {"workspace": self._foreign} if self.workspace else super().input()

    @cached_property
    def _foreign(self) -> Input:
        try:
            if Path(self.workspace).stat().st_size > MAX_WORKSPACE_BYTES:
                raise AnalysisError(f"{self.workspace}: a workspace may hold at most 1 GB")
            content = Path(self.workspace).read_bytes()
        except OSError as error:
            raise AnalysisError(f"{self.workspace}: {error.strerror}") from error

        def load() -> Any:
            try:
                return json.loads(content)
            except (ValueError, RecursionError) as error:
                raise AnalysisError(f"{self.workspace}: {error}") from error

        return Input(hashlib.sha256(content).hexdigest(), load)

    def output(self) -> Output:
        return self.target(self.file_name, f"analysis.records.fit:{self.record}")

    def run(self) -> None:
        from analysis.stages.fit import FitInput

        inputs = self.input()
        fitted = FitInput(**{name: each.load() for name, each in inputs.items()})
        try:
            result = self.stage(fitted, **self.arguments())
        except AnalysisError as error:
            raise AnalysisError(f"{self.workspace or inputs['workspace'].abspath}: {error}") from error
        self.output().dump(result)

    @abc.abstractmethod
    def table(self, result: Any) -> Table:
        """What to print of the record."""

    def show(self) -> None:
        result = self.output().load()
        for warning in result.warnings:
            terminal.say(f"warning: {warning}")
        title, header, rows = self.table(result)
        terminal.show_table(f"{title} ({self.label}{f', {result.data}' if result.blind else ''})", header, rows)
        super().show()


class ComputeLimit(FitTask):
    """The CLs upper limit on the signal strength."""

    confidence_level = luigi.FloatParameter(default=0.0, description="such as 0.9; default: fit.confidence_level, 0.95")
    backend = luigi.ChoiceParameter(
        default="native", choices=["native", "pyhf"], description="pyhf is the slow reference; default: native"
    )

    stage = Stage("analysis.stages.fit:compute_limit")
    file_name, record = "limit.json", "LimitRecord"

    def arguments(self) -> dict[str, Any]:
        level = self.confidence_level or (0.95 if self.workspace else self.analysis.fit.confidence_level)
        if not 0.5 <= level < 1:
            raise AnalysisError(f"--confidence-level {level:g}: give a fraction from 0.5 to below 1, such as 0.9")
        return {"confidence_level": level, "backend": self.backend}

    def table(self, result: Any) -> Table:
        row = ["blind" if result.blind else result.observed, *result.expected]
        return f"{100 * result.confidence_level:g}% CL upper limit on mu", ["observed", *BANDS], [row]


class ComputeSignificance(FitTask):
    """The discovery significance: observed, and expected for mu = 1."""

    stage = Stage("analysis.stages.fit:compute_significance")
    file_name, record = "significance.json", "SignificanceRecord"

    def table(self, result: Any) -> Table:
        row = ["blind" if result.blind else result.observed, result.expected]
        return "Discovery significance", ["observed", "expected for mu = 1"], [row]


class FitSignalStrength(FitTask):
    """The best-fit signal strength, its 68% interval and the likelihood scan."""

    stage = Stage("analysis.stages.fit:fit_signal_strength")
    file_name, record = "best_fit.json", "BestFitRecord"

    def table(self, result: Any) -> Table:
        return "Signal strength", ["mu", "68% from", "to"], [[result.mu, result.low, result.high]]


class ComputeImpacts(FitTask):
    """The pull of each nuisance parameter, and its impact on the signal strength."""

    stage = Stage("analysis.stages.fit:compute_impacts")
    file_name, record = "impacts.json", "ImpactsRecord"

    def table(self, result: Any) -> Table:
        rows = [[p.name, p.value, p.error, p.postfit_up, p.postfit_down] for p in result.parameters[:20]]
        return "Largest impacts", ["parameter", "value", "error", "impact up", "impact down"], rows


class ComputePostfit(FitTask):
    """The yields after the fit."""

    stage = Stage("analysis.stages.fit:compute_postfit")
    file_name, record = "postfit.json", "PostfitRecord"

    def table(self, result: Any) -> Table:
        rows = [(each.name, name, sum(yields)) for each in result.channels for name, yields in each.samples.items()]
        return "Post-fit yields", ["channel", "process", "yield"], rows


class GoodnessOfFit(FitTask):
    """The fit against the saturated model."""

    stage = Stage("analysis.stages.fit:judge_fit")
    file_name, record = "goodness_of_fit.json", "GoodnessOfFitRecord"

    def table(self, result: Any) -> Table:
        row = [result.statistic, result.degrees_of_freedom, result.p_value]
        return "Goodness of fit", ["statistic", "degrees of freedom", "p-value"], [row]


class WriteDatacard(BinnedTask, Blindable):
    """Export the workspace as a shape datacard for CMS Combine."""

    stage = Stage("analysis.stages.fit:export_datacard")

    def requires(self) -> BuildHistograms:
        return BuildHistograms.req(self)

    def output(self) -> Outputs:
        return {"shapes": self.target("shapes.root"), "datacard": self.target("datacard.txt")}

    def run(self) -> None:
        files = self.stage(self.input()["workspace"].load())
        for target in self.output().values():
            target.dump(files[target.basename])
