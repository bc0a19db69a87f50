"""The trained analysis as one ONNX file."""

from typing import Any

from tasks.bins import BinnedTask, ClusterScores
from tasks.outputs import Input, Output
from tasks.select import selection
from tasks.stage import Stage
from tasks.train import training_task


class ExportModel(BinnedTask):
    """Write the classifier and the bins as ONNX, for C++ and RDataFrame."""

    stage = Stage("analysis.stages.export:export_model", ["classifier", "hypotheses"])

    def requires(self) -> dict[str, Any]:
        required = {"bins": ClusterScores.req(self), "selection": selection(self)}
        return required | ({"training": training} if (training := training_task(self)) else {})

    def input(self) -> list[Any]:
        required = self.requires()
        models = required["training"].models() if "training" in required else Input("untrained", list)
        return [models, required["bins"].output(), required["selection"].merged_output()["cutflow"]]

    def output(self) -> Output:
        return self.target("model.onnx")

    def run(self) -> None:
        self.output().dump(self.stage(*(each.load() for each in self.input()), self.hypothesis))
