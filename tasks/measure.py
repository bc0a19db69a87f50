"""The measurement of couplings, coefficients and cross sections."""

from typing import Any

import luigi

from tasks.bins import BuildHistograms
from tasks.core.fit_options import CALCULATOR, PRECISION, SEED, TOYS, parse_list, toy_arguments
from tasks.core.outputs import Output
from tasks.core.step import Step
from tasks.fit import FitTask, Table


class MeasureParameters(FitTask):
    """The best values and the 68% and 95% intervals of the parameters of interest, and the contours of their pairs."""

    poi = luigi.Parameter(default="", description="the parameters to measure, separated by commas; default: all")
    calculator = CALCULATOR
    toys = TOYS
    seed = SEED
    precision = PRECISION

    step = Step("analysis.steps.fits.measurement:measure")
    file_name = "measurement.json"

    def arguments(self) -> dict[str, Any]:
        return {"names": parse_list(self.poi)} | toy_arguments(self)

    def edits(self) -> dict[str, Any]:
        """Leave out --poi, which here chooses among results that are the same without it."""
        edits = super().edits()
        edits.pop("poi", None)
        return edits

    def own_workspace(self, building: BuildHistograms) -> Output:
        return building.parameters_workspace()

    def output(self) -> Output:
        return self.target(self.file_name, "analysis.records.measurement:MeasurementRecord")

    def table(self, result: Any) -> Table:
        from analysis.report.measurement import measurement_table

        return Table("Parameters of interest", *measurement_table(result))
