"""From scored events to bins, and from bins to the workspace."""

from typing import Any

import luigi

from analysis.binning.registry import REGISTRY
from analysis.config import Analysis
from analysis.config.statistics import MAX_BINS
from analysis.errors import AnalysisError
from analysis.names import safe_name
from analysis.stages.planning import without_uncertainties
from tasks import terminal
from tasks.base import Task
from tasks.blinding import BLINDING, Blindable
from tasks.methods import Method
from tasks.outputs import Output
from tasks.sample import sampling
from tasks.score import scored_events, scorings
from tasks.stage import Stage
from tasks.workflow import Outputs

LIKELIHOOD = (
    *("processes.*.signal", "processes.*.norm_uncertainty", "processes.*.floating"),
    *("uncertainties", "periods.*.corrections", "periods.*.jets"),
    *("fit.mc_statistics", "fit.model_variances", "fit.smooth_shapes", "binning.seed"),
)
"""The keys of the configuration that define the likelihood, given the events."""


class BinnedTask(Task):
    """A task with the options --method and --k."""

    k = luigi.IntParameter(default=250, description="the number of bins asked for in each channel; default: 250")
    method = luigi.Parameter(
        default="kmeans", description=f"one of {', '.join(REGISTRY)}, or my_file.py:Class; default: kmeans"
    )

    exclude_index = True

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        Method.check(self.method, "--method")
        if not 1 <= self.k <= MAX_BINS:
            raise AnalysisError(f"--k {self.k}: give a number of bins from 1 to {MAX_BINS:,}")

    @property
    def label(self) -> str:
        return f"{safe_name(self.method)}_k{self.k}"


class ClusterScores(BinnedTask):
    """Fit the bins of each channel."""

    stage = Stage("analysis.stages.bins:cluster_scores", LIKELIHOOD)

    @property
    def binning(self) -> Method:
        return Method.of(self.method, self.project)

    @property
    def preload(self) -> list[str]:  # type: ignore[override]
        return self.binning.modules

    @property
    def stage_config(self) -> Analysis:
        return self.analysis if self.binning.uses_uncertainties else without_uncertainties(self.analysis)

    def options(self) -> dict[str, Any]:
        return super().options() | {"method": self.binning}

    def requires(self) -> dict[str, Any]:
        return {"sample": sampling(self, self.binning.uses_uncertainties), "scores": scorings(self, shapes=False)}

    def input(self) -> list[Any]:
        required = self.requires()
        return [required["sample"].sample(), scored_events(required["scores"], data=False)]

    def output(self) -> Output:
        return self.target("bins.json", "analysis.records.bins:FittedBins")

    def run(self) -> None:
        sample, simulation = (each.load() for each in self.input())
        with self.binning.estimator() as estimator:
            bins = self.stage(sample, simulation, self.method, self.k, estimator)
        terminal.say(f"  {self.label}: {bins.n_bins} bins, after the guard merged {bins.n_merged}")
        self.output().dump(bins)


class BuildHistograms(BinnedTask, Blindable):
    """Fill the bins with all events, and write the pyhf workspace."""

    stage = Stage("analysis.stages.histograms:build_histograms", LIKELIHOOD + BLINDING)

    def requires(self) -> dict[str, Any]:
        return {"bins": ClusterScores.req(self), "scores": scorings(self, shapes=True)}

    def input(self) -> list[Any]:
        required = self.requires()
        return [required["bins"].output(), scored_events(required["scores"], data=True)]

    def output(self) -> Outputs:
        histograms = self.target("histograms.json", "analysis.records.yields:BinnedYields")
        return {"histograms": histograms, "workspace": self.target("workspace.json")}

    def run(self) -> None:
        bins, events = (each.load() for each in self.input())
        histograms, workspace = self.stage(bins, events, self.unblind)
        self.output()["workspace"].dump(workspace)
        self.output()["histograms"].dump(histograms)
