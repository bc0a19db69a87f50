"""Results of the likelihood fit, on our own workspace or on anyone's."""

import abc
import dataclasses
import hashlib
import json
import tempfile
from functools import cached_property
from pathlib import Path
from typing import Any

import luigi

from analysis.errors import AnalysisError
from tasks import storage, terminal
from tasks.bins import BinnedTask, Blindable, BuildHistograms
from tasks.fingerprint import safe_name
from tasks.workflow import Outputs

BANDS = ["-2 sigma", "-1 sigma", "median", "+1 sigma", "+2 sigma"]
ASIMOV = "background-only Asimov data"
MAX_WORKSPACE_BYTES = 1 << 30


class FitTask(BinnedTask, Blindable):
    workspace = luigi.Parameter(default="", description="a pyhf workspace to fit instead of the analysis' own")

    file_name: str
    libraries = ("analysis.inference",)
    exclude_index = True

    @property
    def label(self) -> str:
        return safe_name(Path(self.workspace).stem) if self.workspace else super().label

    @property
    def blind(self) -> bool:
        return not (self.workspace or self.unblind)

    def requires(self) -> Any:
        return [] if self.workspace else BuildHistograms.req(self)

    @cached_property
    def _foreign(self) -> bytes:
        try:
            if Path(self.workspace).stat().st_size > MAX_WORKSPACE_BYTES:
                raise AnalysisError(f"{self.workspace}: a workspace may hold at most 1 GB")
            return Path(self.workspace).read_bytes()
        except OSError as error:
            raise AnalysisError(f"{self.workspace}: {error.strerror}") from error

    def lineage(self) -> Any:
        return hashlib.sha256(self._foreign).hexdigest() if self.workspace else super().lineage()

    def output(self) -> storage.File:
        return self.target(self.file_name)

    @abc.abstractmethod
    def compute(self, workspace: dict[str, Any]) -> dict[str, Any]: ...

    def run(self) -> None:
        source = self.workspace or self.requires().output()["workspace"].abspath
        content = self._foreign if self.workspace else storage.read(self.requires().output()["workspace"])
        try:
            result = self.compute(json.loads(content))
        except (AnalysisError, json.JSONDecodeError, UnicodeDecodeError, RecursionError) as error:
            raise AnalysisError(f"{source}: {error}") from error
        if not self.workspace:
            histograms = storage.read_json(self.requires().output()["histograms"])
            result |= {key: histograms[key] for key in ("method", "k", "n_bins", "n_merged", "added_yield")}
            result["warnings"] = histograms["warnings"] + result.get("warnings", [])
        storage.write_result(
            self.output(), {**result, "blind": self.blind, "data": ASIMOV if self.blind else "observed"}
        )

    @abc.abstractmethod
    def table(self, result: dict[str, Any]) -> tuple[str, list[str], list[Any]]:
        """The title, header and rows to print."""

    def show(self) -> None:
        result = storage.read_json(self.output())
        for warning in result.get("warnings", ()):
            terminal.say(f"warning: {warning}")
        title, header, rows = self.table(result)
        terminal.show_table(f"{title} ({self.label}{f', {ASIMOV}' if self.blind else ''})", header, rows)
        super().show()


class ComputeLimit(FitTask):
    """The asymptotic CLs upper limit on the signal strength."""

    confidence_level = luigi.FloatParameter(default=0.0, description="such as 0.9; default: fit.confidence_level, 0.95")
    backend = luigi.ChoiceParameter(
        default="native", choices=["native", "pyhf"], description="pyhf is the slow reference; default: native"
    )

    file_name = "limit.json"

    @property
    def level(self) -> float:
        return self.confidence_level or (0.95 if self.workspace else self.analysis.fit.confidence_level)

    def settings(self) -> Any:
        if not 0.5 <= self.level < 1:
            raise AnalysisError(f"--confidence-level {self.level:g}: give a fraction from 0.5 to below 1, such as 0.9")
        return self.level, self.backend

    def compute(self, workspace: dict[str, Any]) -> dict[str, Any]:
        from analysis.inference import upper_limit

        limit = upper_limit(workspace, self.level, self.backend)
        observed = None if self.blind else limit.observed
        return {
            "expected": limit.expected,
            "observed": observed,
            "confidence_level": self.level,
            "backend": self.backend,
        }

    def table(self, result: dict[str, Any]) -> tuple[str, list[str], list[Any]]:
        observed = "blind" if self.blind else result["observed"]
        return f"{100 * self.level:g}% CL upper limit on mu", ["observed", *BANDS], [[observed, *result["expected"]]]


class ComputeSignificance(FitTask):
    """The discovery significance: observed, and expected for mu = 1."""

    file_name = "significance.json"

    def compute(self, workspace: dict[str, Any]) -> dict[str, Any]:
        from analysis.inference import discovery_significance

        result = dataclasses.asdict(discovery_significance(workspace))
        return result | {"observed": None, "p_value": None} if self.blind else result

    def table(self, result: dict[str, Any]) -> tuple[str, list[str], list[Any]]:
        observed = "blind" if self.blind else result["observed"]
        return "Discovery significance", ["observed", "expected for mu = 1"], [[observed, result["expected"]]]


class FitSignalStrength(FitTask):
    """The best-fit signal strength, its 68% interval and the likelihood scan."""

    file_name = "best_fit.json"

    def compute(self, workspace: dict[str, Any]) -> dict[str, Any]:
        from analysis.inference import best_fit

        return dataclasses.asdict(best_fit(workspace))

    def table(self, result: dict[str, Any]) -> tuple[str, list[str], list[Any]]:
        return "Signal strength", ["mu", "68% from", "to"], [[result["mu"], result["low"], result["high"]]]


class ComputeImpacts(FitTask):
    """The pull of each nuisance parameter, and its impact on the signal strength."""

    file_name = "impacts.json"

    def compute(self, workspace: dict[str, Any]) -> dict[str, Any]:
        from analysis.inference import pulls_and_impacts

        impacts = pulls_and_impacts(workspace)
        cause = "is confined only by its bounds, which therefore decide the errors and impacts."
        return {**dataclasses.asdict(impacts), "warnings": [f"{name!r} {cause}" for name in impacts.undetermined]}

    def table(self, result: dict[str, Any]) -> tuple[str, list[str], list[Any]]:
        keys = ["name", "value", "error", "postfit_up", "postfit_down"]
        rows = [[each[key] for key in keys] for each in result["parameters"][:20]]
        return "Largest impacts", ["parameter", "value", "error", "impact up", "impact down"], rows


class ComputePostfit(FitTask):
    """The yields after the fit."""

    file_name = "postfit.json"

    def compute(self, workspace: dict[str, Any]) -> dict[str, Any]:
        from analysis.inference import postfit_yields

        return dataclasses.asdict(postfit_yields(workspace))

    def table(self, result: dict[str, Any]) -> tuple[str, list[str], list[Any]]:
        rows = [
            (channel["name"], sample, sum(yields))
            for channel in result["channels"]
            for sample, yields in channel["samples"].items()
        ]
        return "Post-fit yields", ["channel", "process", "yield"], rows


class GoodnessOfFit(FitTask):
    """The fit against the saturated model."""

    file_name = "goodness_of_fit.json"

    def compute(self, workspace: dict[str, Any]) -> dict[str, Any]:
        from analysis.inference import goodness_of_fit

        return dataclasses.asdict(goodness_of_fit(workspace))

    def table(self, result: dict[str, Any]) -> tuple[str, list[str], list[Any]]:
        row = [result["statistic"], result["degrees_of_freedom"], result["p_value"]]
        return "Goodness of fit", ["statistic", "degrees of freedom", "p-value"], [row]


class WriteDatacard(BinnedTask, Blindable):
    """Export the workspace as a shape datacard for CMS Combine."""

    def requires(self) -> BuildHistograms:
        return BuildHistograms.req(self)

    def output(self) -> Outputs:
        return {"shapes": self.target("shapes.root"), "datacard": self.target("datacard.txt")}

    def run(self) -> None:
        from analysis.inference import write_datacard

        with tempfile.TemporaryDirectory() as scratch:
            write_datacard(storage.read_json(self.requires().output()["workspace"]), Path(scratch))
            for target in self.output().values():
                storage.write(target, Path(scratch, target.basename).read_bytes())
