"""From scored events to bins, and from bins to the workspace."""

from functools import cached_property
from typing import Any

import luigi

from analysis.binning.registry import REGISTRY
from analysis.cache.fingerprints import fingerprint
from analysis.config import Analysis
from analysis.config.classifier import Trained
from analysis.config.statistics import MAX_BINS, Binning
from analysis.errors import AnalysisError
from analysis.records.frozen import FrozenAnalysis
from analysis.steps.planning import without_uncertainties
from analysis.support.text import safe_name
from analysis.systematics import load_analysis
from tasks.base import Task
from tasks.blinding import BLINDING, Blindable
from tasks.core import session, storage, terminal
from tasks.core.hypothesis import UnderHypothesis
from tasks.core.methods import NamedBinning
from tasks.core.outputs import Input, Output
from tasks.core.project import config_path, load_project
from tasks.core.step import Step
from tasks.core.workflow import Outputs
from tasks.frozen import CheckFrozen
from tasks.scoring import scored_events, scorings

BINNING = (
    *("processes.*.signal", "processes.*.norm_uncertainty", "processes.*.floating"),
    *("regions", "uncertainties", "normalisations", "all_eras.*.corrections", "all_eras.*.jets", "processes_from_data"),
    *("fit.mc_statistics", "fit.model_variances", "fit.smooth_shapes", "fit.factorise_shapes", "fit.prune"),
    *("binning.seed", "binning.joint", "strengths", "classifier.gives_scores"),
)
"""The keys of the configuration on which the bins depend, given the events."""


LIKELIHOOD = (*BINNING, "nuisances")
"""Those that define the likelihood."""


class SampleScores(UnderHypothesis):
    """Draw the bounded sample of scored, simulated events that bins are fitted on."""

    shapes = luigi.BoolParameter(description="sample the shape uncertainties too")

    sampler = Step(
        "analysis.steps.scoring.sample:ScoreSampler",
        ["binning.max_events", "binning.seed", "processes.*.signal", "regions.*.histograms"],
    )

    @property
    def label(self) -> str:
        return self.labelled("shapes" if self.shapes else "")

    def requires(self) -> dict[str, Any]:
        nominal = {"nominal": self.req(self, shapes=False)} if self.shapes else {}
        return {"scores": scorings(self, self.shapes), **nominal}

    def input(self) -> Input:
        return scored_events(self, self.requires()["scores"], data=False)

    @cached_property
    def _varied(self) -> dict[str, Outputs]:
        """Each uncertainty has a fingerprint of its own, so that a new one leaves the others alone."""
        required = self.requires()
        folder = storage.folder(self.task_family, f"varied_{required['nominal'].fingerprint}")
        datasets = required["scores"][-1].dataset_fingerprints if self.project.has_variations else {}
        tables: dict[str, Outputs] = {}
        for name, uncertainties in datasets.items():
            if name in self.analysis.all_datasets:
                tables[name] = {key: self.target_in(folder, f"{file}.parquet") for key, file in uncertainties.items()}
        return tables

    def output(self) -> dict[str, Any]:
        if self.shapes:
            return self.requires()["nominal"].output() | {"varied": self._varied}
        names = [name for name in self.project.sources(data=False) if name in self.analysis.all_datasets]
        tables = {name: self.target(f"{fingerprint(name)}.parquet") for name in names}
        return {"nominal": tables, "record": self.target("sample.json", "analysis.records.events:SampleRecord")}

    def run(self) -> None:
        sampler, output = self.sampler(self.input().load()), self.output()
        if self.shapes:
            for name, targets in output["varied"].items():
                for uncertainty, target in targets.items():
                    if not target.exists():
                        target.dump(sampler.varied(name, uncertainty))
        else:
            for name, target in output["nominal"].items():
                target.dump(sampler.nominal(name))
            output["record"].dump(sampler.record())

    def results(self) -> list[storage.File]:
        return [*self.output()["nominal"].values(), self.output()["record"]]

    def sample(self) -> Input:
        """Return an input that loads as a `ScoreSample`. Its task must also require the same `scorings`."""

        def load() -> Any:
            from analysis.steps.scoring.datasets import ScoredChunk, ScoreSample

            output = self.output()
            varied = output.get("varied", {})
            sampled = {name: ScoredChunk(table, varied.get(name, {})) for name, table in output["nominal"].items()}
            return ScoreSample.of(output["record"].load(), self.input().load(), sampled)

        return Input(self.fingerprint, load)


def sampling(task: Task, shapes: bool) -> SampleScores:
    return SampleScores.req(task, shapes=shapes and task.project.has_variations)


class BinnedTask(UnderHypothesis):
    """A task with the options --method and --k."""

    k: Any = luigi.OptionalIntParameter(  # a number once `modify_param_values` has run
        default=None, description="the number of bins asked for in each channel; default: binning.k, 250"
    )
    method = luigi.Parameter(
        default="", description=f"one of {', '.join(REGISTRY)}, or my_file.py:Class; default: binning.method, kmeans"
    )

    exclude_index = True

    @classmethod
    def modify_param_values(cls, params: dict[str, Any]) -> dict[str, Any]:
        """What is not given comes from `frozen`, or else `binning`. Someone else's workspace needs no configuration."""
        params = super().modify_param_values(params)
        if params["k"] is not None and params["method"]:
            return params
        binning: Binning | FrozenAnalysis = Binning.model_construct()
        if not params.get("workspace"):
            session.configure_luigi()  # so that a mistake in the file gets its one message
            project = load_project(config_path(params["config"]), load_analysis)
            binning = project.frozen or project.config.binning
            NamedBinning.check(binning.method, project.config.where("binning", "method"))
        return params | {
            "k": binning.k if params["k"] is None else params["k"],
            "method": params["method"] or binning.method,
        }

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        NamedBinning.check(self.method, "--method")
        if self.k not in range(1, MAX_BINS + 1):
            raise AnalysisError(f"--k {self.k}: give a number of bins from 1 to {MAX_BINS:,}")

    @property
    def binning_label(self) -> str:
        """Without a classifier no region has learned bins, so the method and k mean nothing."""
        if not self.analysis.classifier.gives_scores:
            return "fixed_bins"
        return f"{safe_name(self.method)}_k{self.k}"

    @property
    def label(self) -> str:
        return self.labelled(self.binning_label)


class ClusterScores(BinnedTask):
    """Fit the bins of each channel, or take the frozen ones."""

    step = Step("analysis.steps.bins.cluster:cluster_scores", BINNING)
    reuse = Step("analysis.steps.freezing.frozen_bins:reuse_bins", BINNING)

    @property
    def binning(self) -> NamedBinning:
        return NamedBinning.of(self.method, self.project)

    @property
    def preload(self) -> list[str]:  # type: ignore[override]
        return self.binning.modules

    @property
    def step_config(self) -> Analysis:
        return self.analysis if self.binning.uses_uncertainties else without_uncertainties(self.analysis)

    def options(self) -> dict[str, Any]:
        return super().options() | {"method": self.binning}

    def requires(self) -> dict[str, Any]:
        if frozen := self.project.frozen:
            if (self.method, self.k) != (frozen.method, frozen.k):
                raise AnalysisError(
                    f"{self.analysis.where('frozen')}: the bins are frozen as {frozen.method} with k = {frozen.k}; "
                    "leave out --method and --k, or remove this key"
                )
            return {"frozen": CheckFrozen.req(self), "scores": scorings(self, shapes=False)}
        shapes = self.binning.uses_uncertainties
        return {"sample": sampling(self, shapes), "scores": scorings(self, shapes)}

    def input(self) -> list[Any]:
        required = self.requires()
        source = required["frozen"].bins(self.hypothesis) if self.project.frozen else required["sample"].sample()
        return [source, scored_events(self, required["scores"], data=False)]

    def output(self) -> Output:
        return self.target("bins.json", "analysis.records.bins:FittedBins")

    def run(self) -> None:
        if frozen := self.project.frozen:
            stored, simulation = self.input()
            self.output().dump(self.reuse(stored.load(), frozen.processes, simulation.load()))
            return
        sample, simulation = (source.load() for source in self.input())
        with self.binning.estimator() as estimator:
            bins = self.step(sample, simulation, self.method, self.k, estimator)
        if any(channel.learned for channel in bins.channels.values()):
            terminal.say(f"  {self.label}: {bins.n_bins} bins in all channels, after the guard merged {bins.n_merged}")
        elif isinstance(self.analysis.classifier, Trained):
            terminal.say("note: no region has learned bins, so 'classifier: none' gives the same fit with no training")
        self.output().dump(bins)


class BuildHistograms(BinnedTask, Blindable):
    """Fill the bins with all events, and write the pyhf workspace."""

    step = Step("analysis.steps.likelihood.build:build_histograms", (*LIKELIHOOD, *BLINDING, "fit.expected_from"))

    def requires(self) -> dict[str, Any]:
        return {"bins": ClusterScores.req(self), "scores": scorings(self, shapes=True)}

    def input(self) -> list[Any]:
        required = self.requires()
        return [required["bins"].output(), scored_events(self, required["scores"], data=True)]

    def output(self) -> Outputs:
        histograms = self.target("histograms.json", "analysis.records.yields:BinnedYields")
        regions = {"all_regions": self.target("all_regions.json")} if self.analysis.has_shown_regions else {}
        strengths = {"strengths": self.target("strengths_workspace.json")} if self.analysis.strengths else {}
        return {"histograms": histograms, **regions, **strengths, "workspace": self.target("workspace.json")}

    def run(self) -> None:
        bins, events = self.input()
        built = self.step(bins.load(), events.load(), self.unblind)
        for name, target in self.output().items():
            target.dump(getattr(built, name))
