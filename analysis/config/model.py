"""The whole of analysis.yaml, and the checks that span its sections."""

from pathlib import Path
from typing import Self

from pydantic import PrivateAttr, ValidationInfo, model_validator

from analysis.config.classifier import DNN, Classifier
from analysis.config.inputs import Inputs
from analysis.config.simulation import Simulation
from analysis.config.statistics import BiasTest, Binning, Fit, Process, Scan, Uncertainty


class Analysis(Inputs):
    name: str = "analysis"
    processes: dict[str, Process]
    uncertainties: dict[str, Uncertainty] = {}
    classifier: Classifier = DNN()
    binning: Binning = Binning()
    scan: Scan = Scan()
    bias_test: BiasTest = BiasTest()
    fit: Fit = Fit()
    simulation: Simulation | None = None
    _path: Path = PrivateAttr(Path("analysis.yaml"))

    @property
    def path(self) -> Path:
        """The file that this was read from; paths in it are relative to its folder."""
        return self._path

    @model_validator(mode="after")
    def _remember_path(self, info: ValidationInfo) -> Self:
        if info.context:
            self._path = info.context["path"]
        return self
