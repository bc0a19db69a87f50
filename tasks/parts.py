"""Results by part of a workspace: the signal strength and the limit of each, and the yields."""

from typing import Any

import luigi

from analysis.errors import AnalysisError
from tasks.core import terminal
from tasks.core.fit_options import CALCULATOR, PRECISION, SEED, TOYS, parse_pairs, toy_arguments
from tasks.core.outputs import Output
from tasks.core.step import Step
from tasks.fit import FitTask, Table
from tasks.limits import CONFIDENCE_LEVEL, confidence_level_of

KEYS = ("channel", "region", "era", "analysis")
BY = luigi.Parameter(default="", description=f"the parts to compare: {', '.join(KEYS)}, or such as ee=ee_*,mm=mm_*")


class CompareParts(FitTask):
    """A signal strength and a limit for each channel, era or analysis, and the p-value of their compatibility."""

    by = BY
    confidence_level = CONFIDENCE_LEVEL
    calculator = CALCULATOR
    toys = TOYS
    seed = SEED
    precision = PRECISION

    step = Step("analysis.steps.fits.compatibility:compare_parts")
    file_name = "compatibility.json"
    fits_mu = True

    def arguments(self) -> dict[str, Any]:
        return {"by": self._parts(), "confidence_level": confidence_level_of(self), **toy_arguments(self)}

    def _parts(self) -> str | list[tuple[str, str]]:
        """Return one of the `KEYS`, or pairs of a part's name and a pattern of its channels."""
        if not self.by:
            return "analysis" if len(self.analysis_names) > 1 else "channel"
        if self.by in KEYS:
            return self.by
        if "=" not in self.by:
            raise AnalysisError(f"--by {self.by}: give one of {', '.join(KEYS)}, or parts such as ee=ee_*,mm=mm_*")
        return parse_pairs(self.by, "--by", "ee=ee_*,mm=mm_*")

    def output(self) -> Output:
        return self.target(self.file_name, "analysis.records.workspace_results:CompatibilityRecord")

    def table(self, result: Any) -> Table:
        from analysis.report.compatibility import limits_of_parts

        return Table(f"{100 * result.confidence_level:g}% CL upper limits on mu", *limits_of_parts(result))

    def show(self) -> None:
        from analysis.report.compatibility import compatibility_sentence, strengths_of_parts

        result = self.output().load()
        terminal.show_table("Signal strengths", *strengths_of_parts(result))
        terminal.say(compatibility_sentence(result))
        super().show()


class SummariseWorkspace(FitTask):
    """The yields of each process of any workspace with their errors, before and after the fit."""

    step = Step("analysis.steps.fits.workspace_yields:summarise_workspace")
    file_name = "workspace_yields.json"

    def output(self) -> Output:
        return self.target(self.file_name, "analysis.records.workspace_results:WorkspaceYieldsRecord")

    def table(self, result: Any) -> Table:
        rows = []
        for region in result.summary.regions:
            total = (region.after or region.before).total
            data = "blind" if region.data is None else region.data
            rows.append([region.name, region.before.background.value, total.value, total.error, data])
        return Table("Yields", ["region", "background before the fit", "total", "its error", "data"], rows)
