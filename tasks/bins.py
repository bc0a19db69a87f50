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
from tasks.base import Task, load_all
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
    "processes.*.signal",
    "processes.*.norm_uncertainty",
    "processes.*.floating",
    "processes.*.scale",
    "processes.*.polynomial",
    "processes.*.abcd",
    "abcd_channels",
    "parameters.*.value",
    "parameters.*.range",
    "processes_from_data",
    "regions",
    "uncertainties",
    "normalisations",
    "strengths",
    "all_eras.*.corrections",
    "all_eras.*.jets",
    "fit.mc_statistics",
    "fit.model_variances",
    "fit.smooth_shapes",
    "fit.factorise_shapes",
    "fit.prune",
    "binning.seed",
    "binning.joint",
    "binning.share_eras",
    "classifier.gives_scores",
    "classifier.learns_terms",
)
"""The keys of the configuration on which the bins depend, given the events."""


LIKELIHOOD = (*BINNING, "nuisances")
"""The keys that define the likelihood."""


class SampleScores(UnderHypothesis):
    """Draw the bounded sample of scored, simulated events that bins are fitted on."""

    shapes = luigi.BoolParameter(description="sample the shape uncertainties too")

    sampler = Step(
        "analysis.steps.scoring.sample:ScoreSampler",
        ["binning.max_events", "binning.seed", "processes.*.signal", "regions.*.histograms", "abcd_channels"],
    )

    @property
    def label(self) -> str:
        return self.labelled("shapes" if self.shapes else "")

    def requires(self) -> dict[str, Any]:
        required: dict[str, Any] = {"scores": scorings(self, self.shapes)}
        if self.shapes:
            required["nominal"] = self.req(self, shapes=False)
        return required

    def input(self) -> Input:
        return scored_events(self, self.requires()["scores"], data=False)

    @cached_property
    def _varied(self) -> dict[str, Outputs]:
        """The tables by dataset and uncertainty. Each has its own fingerprint, so a new one leaves the others alone."""
        if not self.project.has_variations:
            return {}
        required = self.requires()
        folder = storage.folder(self.task_family, f"varied_{required['nominal'].fingerprint}")
        _, varying = required["scores"]
        tables: dict[str, Outputs] = {}
        for name, fingerprints in varying.dataset_fingerprints.items():
            if name not in self.analysis.all_datasets:  # the signal of another hypothesis
                continue
            tables[name] = {}
            for uncertainty, events_fingerprint in fingerprints.items():
                tables[name][uncertainty] = self.target_in(folder, f"{events_fingerprint}.parquet")
        return tables

    def output(self) -> dict[str, Any]:
        """Return a table for each simulated dataset and the sample's record, and with --shapes the varied tables."""
        if self.shapes:
            return self.requires()["nominal"].output() | {"varied": self._varied}
        tables = {}
        for name in self.project.simulated_datasets:
            if name in self.analysis.all_datasets:
                tables[name] = self.target(f"{fingerprint(name)}.parquet")
        record = self.target("sample.json", "analysis.records.events:SampleRecord")
        return {"nominal": tables, "record": record}

    def run(self) -> None:
        """Write the nominal tables, or with --shapes those of the varied ones that do not exist yet."""
        sampler = self.sampler(self.input().load())
        output = self.output()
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
    """Return the sampling that a task requires: with the shape uncertainties if it wants them and there are any."""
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
        """Return the parameters with --method and --k, where not given, from `frozen` or else from `binning`."""
        params = super().modify_param_values(params)
        if params["k"] is not None and params["method"]:
            return params
        defaults: Binning | FrozenAnalysis
        if params.get("workspace"):  # someone else's workspace needs no configuration
            defaults = Binning.model_construct()
        else:
            session.configure_luigi()  # so that a mistake in the file gets its one message
            project = load_project(config_path(params["config"]), load_analysis, params["set"])
            defaults = project.frozen or project.config.binning
            NamedBinning.check(defaults.method, project.config.where("binning", "method"))
        k = defaults.k if params["k"] is None else params["k"]
        method = params["method"] or defaults.method
        return params | {"k": k, "method": method}

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        NamedBinning.check(self.method, "--method")
        if self.k not in range(1, MAX_BINS + 1):
            raise AnalysisError(f"--k {self.k}: give a number of bins from 1 to {MAX_BINS:,}")

    @property
    def binning_label(self) -> str:
        """A text such as "kmeans_k250". Without a classifier no bins are learned, so method and k mean nothing."""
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
        """The method that --method names, with those that regions ask for."""
        return NamedBinning.of(self.method, self.project)

    @property
    def preload(self) -> list[str]:  # type: ignore[override]
        return self.binning.modules

    @property
    def step_config(self) -> Analysis:
        """The configuration, without the uncertainties if the method ignores them: a new one then keeps the bins."""
        return self.analysis if self.binning.uses_uncertainties else without_uncertainties(self.analysis)

    def options(self) -> dict[str, Any]:
        return super().options() | {"method": self.binning}

    def requires(self) -> dict[str, Any]:
        frozen = self.project.frozen
        if not frozen:
            shapes = self.binning.uses_uncertainties
            return {"sample": sampling(self, shapes), "scores": scorings(self, shapes)}
        if self.method != frozen.method or self.k != frozen.k:
            raise AnalysisError(
                f"{self.analysis.where('frozen')}: the bins are frozen as {frozen.method} with k = {frozen.k}; "
                "leave out --method and --k, or remove this key"
            )
        return {"frozen": CheckFrozen.req(self), "scores": scorings(self, shapes=False)}

    def input(self) -> dict[str, Input]:
        required = self.requires()
        simulation = scored_events(self, required["scores"], data=False)
        if self.project.frozen:
            return {"frozen": required["frozen"].bins(self.hypothesis), "simulation": simulation}
        return {"sample": required["sample"].sample(), "simulation": simulation}

    def output(self) -> Output:
        return self.target("bins.json", "analysis.records.bins:FittedBins")

    def run(self) -> None:
        inputs = load_all(self.input())
        if frozen := self.project.frozen:
            bins = self.reuse(inputs["frozen"], frozen.processes, inputs["simulation"])
        else:
            with self.binning.estimator() as estimator:
                bins = self.step(inputs["sample"], inputs["simulation"], self.method, self.k, estimator)
            self._announce(bins)
        self.output().dump(bins)

    def _announce(self, bins: Any) -> None:
        """Say how many bins were learned, or that the training was needless."""
        if any(channel.learned for channel in bins.channels.values()):
            terminal.say(f"  {self.label}: {bins.n_bins} bins in all channels, after the guard merged {bins.n_merged}")
        elif isinstance(self.analysis.classifier, Trained):
            terminal.say("note: no region has learned bins, so 'classifier: none' gives the same fit with no training")


class BuildHistograms(BinnedTask, Blindable):
    """Fill the bins with all events, and write the pyhf workspace."""

    step = Step("analysis.steps.likelihood.build:build_histograms", (*LIKELIHOOD, *BLINDING, "fit.expected_from"))

    def requires(self) -> dict[str, Any]:
        return {"bins": ClusterScores.req(self), "scores": scorings(self, shapes=True)}

    def input(self) -> list[Any]:
        required = self.requires()
        return [required["bins"].output(), scored_events(self, required["scores"], data=True)]

    def output(self) -> Outputs:
        """Return the files, each under the name of the field of the step's result that it holds."""
        outputs = {"histograms": self.target("histograms.json", "analysis.records.yields:BinnedYields")}
        if self.analysis.has_shown_regions:
            outputs["all_regions"] = self.target("all_regions.json")
        if self.analysis.strengths:
            outputs["strengths"] = self.target("strengths_workspace.json")
        if self.analysis.parameters:
            outputs["search"] = self.target("search_workspace.json")
        outputs["workspace"] = self.target("workspace.json")
        return outputs

    def search_workspace(self) -> Output:
        """Return the workspace whose parameter of interest is the signal strength `mu`."""
        outputs = self.output()
        return outputs.get("search", outputs["workspace"])

    def parameters_workspace(self) -> Output:
        """Return the workspace that has the analysis's `parameters` or `strengths`, or without any `mu`."""
        outputs = self.output()
        return outputs.get("strengths", outputs["workspace"])

    def run(self) -> None:
        bins, events = self.input()
        built = self.step(bins.load(), events.load(), self.unblind)
        for name, target in self.output().items():
            target.dump(getattr(built, name))
