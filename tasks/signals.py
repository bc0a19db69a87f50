"""Results for more than one signal: a scan of hypotheses, and a fit of several strengths."""

from typing import Any

from analysis.config.hypotheses import Hypotheses
from analysis.config.signal_checks import cross_section
from analysis.errors import AnalysisError
from analysis.records.hypotheses import HypothesisScan
from tasks import terminal
from tasks.bins import BinnedTask
from tasks.blinding import Blindable
from tasks.fit import ComputeLimit, FitTask, Table
from tasks.outputs import Output
from tasks.stage import Stage
from tasks.toys import WithCalculator, WithToys


class ScanHypotheses(BinnedTask, Blindable, WithCalculator, WithToys):
    """The limit on every hypothesis, each with its own bins, and the range that they exclude."""

    gather = Stage("analysis.stages.hypotheses:gather_limits")

    @property
    def label(self) -> str:
        return self.binning_label

    @property
    def scan(self) -> Hypotheses:
        if self.project.config.hypotheses is None:
            raise AnalysisError(f"{self.analysis.path}: there is no section 'hypotheses' to scan")
        return self.project.config.hypotheses

    @property
    def cross_sections(self) -> dict[str, float | None]:
        return {name: cross_section(self.project.config, name) for name in self.scan.points}

    def options(self) -> dict[str, Any]:
        return super().options() | {"hypothesis": None, "scan": [self.scan, self.cross_sections]}

    def requires(self) -> dict[str, ComputeLimit]:
        return {name: ComputeLimit.req(self, hypothesis=name, workspace="") for name in self.scan.points}

    def output(self) -> Output:
        return self.target("hypotheses.json", HypothesisScan)

    def run(self) -> None:
        limits = {name: each.load() for name, each in self.input().items()}
        self.output().dump(self.gather(self.scan, limits, self.cross_sections))

    def show(self) -> None:
        from analysis.report.hypotheses import limit_table, sentences, title

        scan = self.output().load()
        for warning in scan.warnings:
            terminal.say(f"warning: {warning}")
        terminal.show_table(f"{title(scan)} ({self.label})", *limit_table(scan))
        terminal.say("\n".join(sentences(scan)))
        super().show()


class FitStrengths(FitTask):
    """Several signal strengths at once: each one's interval, their correlations and their contours."""

    stage = Stage("analysis.stages.strengths:fit_strengths")
    file_name = "strengths.json"

    def arguments(self) -> dict[str, Any]:
        if self.workspace:
            raise AnalysisError("--workspace: for its parameters, use `law run ScanLikelihood --parameters A,B`")
        if not self.analysis.strengths:
            raise AnalysisError(f"{self.analysis.path}: there is no key 'strengths'; for one, run FitSignalStrength")
        return {"names": list(self.analysis.strengths)}

    def input(self) -> dict[str, Any]:
        self.arguments()  # refuses an analysis that has no such workspace
        return super().input() | {"workspace": self.requires().output()["strengths"]}

    def output(self) -> Output:
        return self.target(self.file_name, "analysis.records.strengths:StrengthsRecord")

    def table(self, result: Any) -> Table:
        from analysis.report.strengths import strength_table

        return "Signal strengths", *strength_table(result)
