"""Differential cross sections."""

from typing import Any

from analysis.errors import AnalysisError
from analysis.records.report import FORMATS
from tasks.base import load_all
from tasks.bins import BinnedTask, BuildHistograms
from tasks.blinding import Blindable
from tasks.core import terminal
from tasks.core.fit_options import CALCULATOR
from tasks.core.step import WHOLE, Step
from tasks.core.workflow import Outputs
from tasks.measure import MeasureParameters
from tasks.selection import selection


class MeasureCrossSections(BinnedTask, Blindable):
    """The cross section in each bin of a `differential`, with the response matrix, the correlations and figures."""

    calculator = CALCULATOR

    step = Step(
        "analysis.steps.fits.cross_sections:cross_sections",
        ["processes.*.differential", "all_eras.*.luminosity", "all_datasets.*.is_nominal"],
    )
    draw = Step("analysis.report.cross_sections:cross_section_figures", WHOLE)

    def requires(self) -> dict[str, Any]:
        if not self.analysis.truth_bins:
            raise AnalysisError(f"{self.analysis.path}: no process has a 'differential'")
        return {
            "selection": selection(self),
            "histograms": BuildHistograms.req(self),
            "measurement": MeasureParameters.req(self, workspace=""),
        }

    def input(self) -> dict[str, Any]:
        required = self.requires()
        return {
            "cutflow": required["selection"].merged_output()["cutflow"],
            "histograms": required["histograms"].output()["histograms"],
            "measurement": required["measurement"].output(),
        }

    def output(self) -> Outputs:
        figures = ["correlations"]
        for number in range(len(self.analysis.truth_bins)):
            figures += [f"spectrum_{number}", f"response_{number}"]
        outputs = {}
        for figure in figures:
            for suffix in FORMATS:
                outputs[f"{figure}.{suffix}"] = self.target(f"{figure}.{suffix}")
        outputs["record"] = self.target("cross_sections.json", "analysis.records.cross_sections:CrossSectionsRecord")
        return outputs

    def run(self) -> None:
        record = self.step(**load_all(self.input()))
        output = self.output()
        for name, content in self.draw(record).items():
            output[name].dump(content)
        output["record"].dump(record)

    def show(self) -> None:
        from analysis.report.cross_sections import cross_section_table

        record = self.output()["record"].load()
        for warning in record.warnings:
            terminal.say(f"warning: {warning}")
        terminal.show_table(f"Cross sections in pb ({self.label}, {record.data})", *cross_section_table(record))
        super().show()
