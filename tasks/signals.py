"""Results for more than one signal: a scan of hypotheses, and a fit of several strengths."""

from typing import Any

from analysis.config.hypotheses import CrossSection, Hypotheses
from analysis.config.signal_checks import cross_section_parts
from analysis.errors import AnalysisError
from analysis.records.hypotheses import HypothesisScan
from analysis.records.report import FORMATS
from tasks.bins import BinnedTask, BuildHistograms
from tasks.blinding import Blindable
from tasks.core import terminal
from tasks.core.fit_options import CALCULATOR, PRECISION, SEED, TOYS
from tasks.core.outputs import Output
from tasks.core.step import WHOLE, Step
from tasks.core.workflow import Outputs
from tasks.fit import FitTask, Table
from tasks.limits import ComputeLimit, ComputeSignificance
from tasks.selection import selection


class ScanHypotheses(BinnedTask, Blindable):
    """The limit on every hypothesis, each with its own bins, the range that they exclude, and the largest excess."""

    calculator = CALCULATOR
    toys = TOYS
    seed = SEED
    precision = PRECISION

    gather = Step("analysis.steps.hypotheses.scan:gather_limits")

    @property
    def label(self) -> str:
        return self.binning_label

    @property
    def scan(self) -> Hypotheses:
        """The section `hypotheses` of the configuration. Raises if there is none."""
        if self.project.config.hypotheses is None:
            raise AnalysisError(f"{self.analysis.path}: there is no section 'hypotheses' to scan")
        return self.project.config.hypotheses

    @property
    def signals(self) -> list[str]:
        """The names of the signal processes."""
        return [name for name, process in self.analysis.processes.items() if process.signal]

    @property
    def cross_sections(self) -> dict[str, CrossSection | None]:
        """The cross section of each hypothesis, where the configuration tells it."""
        return {name: cross_section_parts(self.project.config, name) for name in self.scan.points}

    def options(self) -> dict[str, Any]:
        """Return also what it scans, and leave out --hypothesis, which makes no difference to it."""
        return super().options() | {"hypothesis": None, "scan": [self.scan, self.signals, self.cross_sections]}

    def requires(self) -> dict[str, Any]:
        points = {}
        for name in self.scan.points:
            points[name] = {
                "limit": ComputeLimit.req(self, hypothesis=name, workspace=""),
                "histograms": BuildHistograms.req(self, hypothesis=name),
            }
            if self.unblind:
                points[name]["significance"] = ComputeSignificance.req(self, hypothesis=name, workspace="")
        return {"selection": selection(self), "points": points}

    def input(self) -> dict[str, Any]:
        """Return the cutflow, and for each hypothesis the files that are the fields of a `Fitted`."""
        required = self.requires()
        points = {}
        for name, tasks in required["points"].items():
            files = {kind: task.output() for kind, task in tasks.items()}
            built = files["histograms"]
            files["histograms"] = built["histograms"]
            files["workspace"] = tasks["histograms"].search_workspace()
            points[name] = files
        cutflow = required["selection"].merged_output()["cutflow"]
        return {"cutflow": cutflow, "points": points}

    def output(self) -> Output:
        return self.target("hypotheses.json", HypothesisScan)

    def run(self) -> None:
        from analysis.steps.hypotheses.scan import Fitted

        inputs = self.input()
        fitted = {name: Fitted(**files) for name, files in inputs["points"].items()}
        cutflow = inputs["cutflow"].load()
        result = self.gather(self.scan, self.signals, fitted, self.cross_sections, cutflow)
        self.output().dump(result)

    def show(self) -> None:
        from analysis.report.hypotheses import limit_table, sentences, title

        scan = self.output().load()
        for warning in scan.warnings:
            terminal.say(f"warning: {warning}")
        terminal.show_table(f"{title(scan)} ({self.label})", *limit_table(scan))
        terminal.say("\n".join(sentences(scan)))
        if scan.plane:
            terminal.say("`law run PlotHypotheses`, with the same options, draws the contour.")
        super().show()


class PlotHypotheses(BinnedTask, Blindable):
    """The figure of a scan: the limit against its parameter, or the exclusion contour of two."""

    calculator = CALCULATOR
    toys = TOYS
    seed = SEED
    precision = PRECISION

    draw = Step("analysis.steps.report:draw_figures", WHOLE)

    @property
    def label(self) -> str:
        return self.binning_label

    def requires(self) -> ScanHypotheses:
        return ScanHypotheses.req(self)

    def output(self) -> Outputs:
        return {suffix: self.target(f"hypotheses.{suffix}") for suffix in FORMATS}

    def run(self) -> None:
        ((_, files),) = self.draw("hypotheses", {"hypotheses": self.input().load()})
        for target in self.output().values():
            target.dump(files[target.basename])


class FitStrengths(FitTask):
    """Several signal strengths at once: each one's interval, their correlations and their contours."""

    step = Step("analysis.steps.fits.strengths:fit_strengths")
    file_name = "strengths.json"

    def arguments(self) -> dict[str, Any]:
        if self.files:
            raise AnalysisError(
                "--workspace, --combine: for their parameters, use `law run ScanLikelihood --parameters A,B`"
            )
        if not self.analysis.strengths:
            raise AnalysisError(f"{self.analysis.path}: there is no key 'strengths'; for one, run FitSignalStrength")
        return {"names": list(self.analysis.strengths)}

    def own_workspace(self, building: BuildHistograms) -> Output:
        self.arguments()  # refuses an analysis that has no such workspace
        return building.parameters_workspace()

    def output(self) -> Output:
        return self.target(self.file_name, "analysis.records.strengths:StrengthsRecord")

    def table(self, result: Any) -> Table:
        from analysis.report.strengths import strength_table

        return Table("Signal strengths", *strength_table(result))
