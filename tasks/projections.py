"""What would help most."""

from typing import Any

import luigi

from analysis.errors import AnalysisError
from tasks.bins import LIKELIHOOD, BinnedTask, ClusterScores
from tasks.core import terminal
from tasks.core.fit_options import parse_list, parse_number
from tasks.core.outputs import Output
from tasks.core.step import Step
from tasks.scoring import scored_events, scorings

LARGEST_FACTOR = 1e6


class ComputeProjections(BinnedTask):
    """The expected result at other luminosities, without systematics, and with more simulation of each process."""

    luminosities = luigi.Parameter(
        default="2x,10x", description="each in 1/fb, such as 300, or as a multiple of the present one; default: 2x,10x"
    )
    more_simulation = luigi.FloatParameter(
        default=4.0, description="the multiple of each process's simulation to try beside an unlimited one; default: 4"
    )

    step = Step(
        "analysis.steps.fits.projections:project",
        (*LIKELIHOOD, "fit.confidence_level", "plots.measurement", "total_luminosity"),
    )

    def requires(self) -> dict[str, Any]:
        self._luminosity_factors()  # a mistake in an option shows before anything runs
        _checked(self.more_simulation, f"--more-simulation {self.more_simulation:g}")
        return {"bins": ClusterScores.req(self), "scores": scorings(self, shapes=True)}

    def input(self) -> list[Any]:
        required = self.requires()
        return [required["bins"].output(), scored_events(self, required["scores"], data=True)]

    def output(self) -> Output:
        return self.target("projections.json", "analysis.records.projections:ProjectionsRecord")

    def run(self) -> None:
        bins, events = self.input()
        self.output().dump(self.step(bins.load(), events.load(), self._luminosity_factors(), self.more_simulation))

    def _luminosity_factors(self) -> list[float]:
        factors = []
        for text in parse_list(self.luminosities.lower()):
            option = f"--luminosities {text}"
            factor = parse_number(text.removesuffix("x").removesuffix("/fb"), option)
            if not text.endswith("x"):
                if not self.analysis.total_luminosity:
                    raise AnalysisError(f"{option}: the configuration has no luminosity, so give a multiple such as 2x")
                factor /= self.analysis.total_luminosity
            factors.append(_checked(factor, option))
        return factors

    def show(self) -> None:
        from analysis.report.projections import projection_table

        title = f"Expected results in the same bins, before any fit to data ({self.label})"
        terminal.show_table(title, *projection_table(self.output().load()))
        super().show()


def _checked(factor: float, option: str) -> float:
    if not 1 / LARGEST_FACTOR <= factor <= LARGEST_FACTOR:
        raise AnalysisError(f"{option}: give a positive number, within a million times of what the analysis has")
    return factor
