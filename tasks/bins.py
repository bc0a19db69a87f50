"""From scored events to bins, and from bins to the workspace."""

import dataclasses
from typing import TYPE_CHECKING, Any

import luigi

from analysis.binning.registry import REGISTRY
from analysis.config.statistics import MAX_BINS
from analysis.errors import AnalysisError, suggestion
from tasks import storage, terminal
from tasks.base import Task
from tasks.sample import sampling
from tasks.score import scorings, stream
from tasks.train import class_settings
from tasks.workflow import Outputs

if TYPE_CHECKING:
    from analysis.binning import Bins
    from analysis.study.scored import Channel

STUDY_LIBRARIES = ("analysis.study.splits", "pyarrow.parquet")


def binning_libraries(method: str) -> tuple[str, ...]:
    return (*STUDY_LIBRARIES, f"analysis.binning.{method}")


def likelihood_settings(task: Task) -> Any:
    """The part of the configuration that defines the likelihood, given the filled histograms."""
    config = task.analysis
    processes = [(name, p.signal, p.norm_uncertainty, p.floating) for name, p in config.processes.items()]
    return (
        processes,
        config.uncertainties,
        config.fit.mc_statistics,
        config.fit.model_variances,
        config.fit.smooth_shapes,
    )


class BinnedTask(Task):
    k = luigi.IntParameter(default=250, description="the number of bins asked for in each channel; default: 250")
    method = luigi.Parameter(default="kmeans", description=f"one of {', '.join(REGISTRY)}; default: kmeans")

    exclude_index = True

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if self.method not in REGISTRY:
            hint = suggestion(self.method, REGISTRY) or f"; choose from {', '.join(REGISTRY)}"
            raise AnalysisError(f"no binning method {self.method!r}{hint}")
        if not 1 <= self.k <= MAX_BINS:
            raise AnalysisError(f"--k {self.k}: give a number of bins from 1 to {MAX_BINS:,}")

    @property
    def label(self) -> str:
        return f"{self.method}_k{self.k}"


class ClusterScores(BinnedTask):
    """Fit the bins of each channel."""

    @property
    def libraries(self) -> tuple[str, ...]:  # type: ignore[override]
        return binning_libraries(self.method)

    def requires(self) -> dict[str, Any]:
        sample = sampling(self, REGISTRY[self.method].uses_uncertainties)
        return {"sample": sample, "scores": scorings(self, shapes=False)}

    def lineage(self) -> Any:
        return self.requires()["sample"].fingerprint

    def settings(self) -> Any:
        uses_uncertainties = REGISTRY[self.method].uses_uncertainties
        return self.method, self.k, likelihood_settings(self) if uses_uncertainties else class_settings(self)

    def output(self) -> storage.File:
        return self.target("bins.json")

    def run(self) -> None:
        from analysis.study.clustering import fill_and_guard, fit_bins, signal_columns
        from analysis.study.model import Model

        required = self.requires()
        record, sample = required["sample"].record, required["sample"].sample()
        if self.k > record["events"]:
            raise AnalysisError(
                f"{self.analysis.path}: k = {self.k} is above the {record['events']:,} selected simulated events; "
                "lower --k, or the lists scan.k and bias_test.k"
            )
        model = Model(self.analysis, list(sample))
        bins = fit_bins(model, sample, self.method, [self.k], signal_columns(sample, model.is_signal))[self.k]
        if not record["whole"]:
            bins = fill_and_guard(model, bins, stream(required["scores"], self.project.sources(data=False)))[0]
        channels = {c.name: {**c._asdict(), "bins": each.to_dict()} for c, each in bins.items()}
        summary = {"n_bins": sum(b.n_bins for b in bins.values()), "n_merged": sum(b.n_merged for b in bins.values())}
        terminal.say(f"  {self.label}: {summary['n_bins']} bins, after the guard merged {summary['n_merged']}")
        result = {"method": self.method, "k": self.k, **summary, "classes": record["classes"], "channels": channels}
        storage.write_result(self.output(), result)

    def bins(self) -> dict["Channel", "Bins"]:
        from analysis.binning import Bins
        from analysis.study.scored import Channel

        channels = storage.read_json(self.output())["channels"].values()
        return {Channel(each["era"], each["category"]): Bins.from_dict(each["bins"]) for each in channels}


class Blindable(Task):
    unblind = luigi.BoolParameter(description="fit and show the collision data in all bins")

    exclude_index = True

    def blinding(self) -> Any:
        if self.unblind and not self.project.sources(data=True):
            raise AnalysisError(f"{self.analysis.path}: --unblind needs a dataset with 'data: true'")
        return self.unblind or self.analysis.fit.blind_above


class BuildHistograms(BinnedTask, Blindable):
    """Fill the bins with all events, and write the pyhf workspace."""

    libraries = STUDY_LIBRARIES

    def requires(self) -> dict[str, Any]:
        return {"bins": ClusterScores.req(self), "scores": scorings(self, shapes=True)}

    def settings(self) -> Any:
        return likelihood_settings(self), self.blinding()

    def output(self) -> Outputs:
        return {"histograms": self.target("histograms.json"), "workspace": self.target("workspace.json")}

    def run(self) -> None:
        from analysis.study.clustering import fill
        from analysis.study.model import Filled, Model

        required = self.requires()
        bins = required["bins"].bins()
        model = Model(self.analysis, list(bins))
        histograms = fill(model, bins, stream(required["scores"], list(self.analysis.sources)))
        warnings = [text for channel, sums in histograms.items() if (text := model.scarcity_warning(channel, sums))]
        built = model.workspace({c: Filled(histograms[c], bins[c]) for c in bins}, self.unblind)
        shown = model.shown_data(list(histograms.values()), self.unblind)
        channels = {
            channel.name: {
                "yields": sums.yields.tolist(),
                "variances": sums.variances.tolist(),
                "data": data,
                "centres": bins[channel].centres.tolist(),
            }
            for (channel, sums), data in zip(histograms.items(), shown, strict=True)
        }
        binning = {
            key: value for key, value in storage.read_json(required["bins"].output()).items() if key != "channels"
        }
        notes = {field.name: getattr(built, field.name) for field in dataclasses.fields(built)}
        notes["warnings"] = warnings
        storage.write_json(self.output()["workspace"], notes.pop("workspace"))
        result = {**binning, **notes, "blind": not self.unblind, "processes": model.processes, "channels": channels}
        storage.write_result(self.output()["histograms"], result)
