"""Hand the trained analysis on: as ONNX files for other programs, or frozen so that it can be kept."""

import os
from pathlib import Path
from typing import Any

import law
import luigi

from analysis.cache.checksums import checksum
from analysis.config.frozen import MANIFEST
from analysis.errors import AnalysisError
from analysis.records.frozen import PROBE, FrozenAnalysis
from analysis.support.text import safe_name
from tasks.base import load_all
from tasks.bins import BinnedTask, ClusterScores
from tasks.core import frozen_folder, terminal
from tasks.core.outputs import Input, Output
from tasks.core.step import Step
from tasks.frozen import selected_parts
from tasks.scoring import ScoreEvents
from tasks.selection import selection
from tasks.training import training_task


class ExportModel(BinnedTask):
    """Write the classifier and the bins as ONNX, for other programs."""

    step = Step("analysis.steps.training.export:export_model", ["classifier", "hypotheses"])

    def requires(self) -> dict[str, Any]:
        required = {"bins": ClusterScores.req(self), "selection": selection(self)}
        if training := training_task(self):
            required["training"] = training
        return required

    def input(self) -> dict[str, Any]:
        """Return the inputs under the names of the step's arguments."""
        required = self.requires()
        no_models = Input("untrained", load=list)
        models = required["training"].models() if "training" in required else no_models
        return {
            "models": models,
            "bins": required["bins"].output(),
            "cutflow": required["selection"].merged_output()["cutflow"],
        }

    def output(self) -> dict[str, Output]:
        return {"floats": self.target("model_floats.onnx"), "model": self.target("model.onnx")}

    def run(self) -> None:
        inputs = load_all(self.input())
        self.output()["floats"].dump(self.step(**inputs, hypothesis=self.hypothesis, only_floats=True))
        self.output()["model"].dump(self.step(**inputs, hypothesis=self.hypothesis, only_floats=False))


class Freeze(BinnedTask):
    """Write the networks and the bins into a folder that can go into git, for the configuration's key `frozen`."""

    to = luigi.Parameter(default="frozen", description="the folder to write; default: frozen")

    draw = Step("analysis.steps.freezing.feature_probe:draw_probe")

    @property
    def destination(self) -> Path:
        """The folder that --to names."""
        return Path(self.to).expanduser().absolute()

    def options(self) -> dict[str, Any]:
        """Return the options without --to and --hypothesis, which change nothing in what is frozen."""
        if self.analysis.frozen:
            raise AnalysisError(
                f"{self.analysis.where('frozen')}: it is frozen already; remove this key to freeze anew"
            )
        return super().options() | {"to": None, "hypothesis": None}

    def requires(self) -> dict[str, Any]:
        required: dict[str, Any] = {"selected": selection(self)}
        if training := training_task(self):
            required["training"] = training
        hypotheses = frozen_folder.hypothesis_names(self.analysis)
        required["bins"] = {name: ClusterScores.req(self, hypothesis=name) for name in hypotheses}
        return required

    def input(self) -> dict[str, Any]:
        required = self.requires()
        models = []
        if "training" in required:
            models = [output["model"] for _, output in required["training"].branch_outputs()]
        bins = {hypothesis: task.output() for hypothesis, task in required["bins"].items()}
        return {"selected": selected_parts(required["selected"]), "models": models, "bins": bins}

    def output(self) -> law.LocalFileTarget:
        return law.LocalFileTarget(self.destination / MANIFEST)

    def results(self) -> list[Any]:
        """Return no file, so that `clusterbin clean` never takes the folder for its own."""
        return []

    def complete(self) -> bool:
        """Return whether the folder holds this very analysis, and raise if it holds anything else."""
        with terminal.exit_on_error():
            origin = self.fingerprint  # first, since it refuses a configuration that cannot be frozen
            folder = self.destination
            is_empty = folder.is_dir() and not any(folder.iterdir())
            if is_empty or not folder.exists():
                return False
            manifest = folder / MANIFEST
            if not manifest.is_file() or FrozenAnalysis.load(manifest).origin != origin:
                raise AnalysisError(f"{folder} holds something else, and is never overwritten; remove it, or use --to")
            return True

    def run(self) -> None:
        inputs = self.input()
        config = self.analysis
        features = ScoreEvents.req(self, varied=False).scorer.feature_names
        probe = self.target(PROBE)
        probe.dump(self.draw(inputs["selected"].load(), features))

        contents = {}
        for target in [*inputs["models"], probe]:
            contents[target.basename] = target.read()
        bin_files = {}
        for number, (hypothesis, target) in enumerate(inputs["bins"].items(), 1):
            file_name = f"bins_{number}_{safe_name(hypothesis)}.json" if hypothesis else "bins.json"
            bin_files[hypothesis] = file_name
            contents[file_name] = target.read()

        frozen = FrozenAnalysis(
            origin=self.fingerprint,
            classifier=config.classifier.model_dump(mode="json"),
            classifier_files=frozen_folder.model_checksums(config),
            processes=list(config.processes),
            method=self.method,
            k=self.k,
            models=[target.basename for target in inputs["models"]],
            bins=bin_files,
            checksums={name: checksum(content) for name, content in contents.items()},
        )
        frozen_folder.write_folder(self.destination, frozen, contents)

    def show(self) -> None:
        relative = os.path.relpath(self.destination, self.analysis.path.parent)
        terminal.say(f"Freeze: {self.destination}")
        terminal.say(f"To use it, add this line to {self.analysis.path}:\nfrozen: {relative}")
