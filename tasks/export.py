"""The trained analysis as ONNX files."""

from typing import Any

from tasks.bins import BinnedTask, ClusterScores
from tasks.core.outputs import Input, Output
from tasks.core.step import Step
from tasks.select import selection
from tasks.train import training_task


class ExportModel(BinnedTask):
    """Write the classifier and the bins as ONNX, for other programs."""

    step = Step("analysis.steps.training.export:export_model", ["classifier", "hypotheses"])

    def requires(self) -> dict[str, Any]:
        required = {"bins": ClusterScores.req(self), "selection": selection(self)}
        if training := training_task(self):
            required["training"] = training
        return required

    def input(self) -> dict[str, Any]:
        required = self.requires()
        no_models = Input("untrained", load=list)
        return {
            "models": required["training"].models() if "training" in required else no_models,
            "bins": required["bins"].output(),
            "cutflow": required["selection"].merged_output()["cutflow"],
        }

    def output(self) -> dict[str, Output]:
        return {"floats": self.target("model_floats.onnx"), "model": self.target("model.onnx")}

    def run(self) -> None:
        inputs = {name: stored.load() for name, stored in self.input().items()}
        self.output()["floats"].dump(self.step(**inputs, hypothesis=self.hypothesis, only_floats=True))
        self.output()["model"].dump(self.step(**inputs, hypothesis=self.hypothesis, only_floats=False))
