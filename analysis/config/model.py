"""The whole of analysis.yaml."""

from pathlib import Path
from typing import Any, Self

from pydantic import PrivateAttr, ValidationInfo, field_validator, model_validator

from analysis.config.base import Names
from analysis.config.batch import BatchSettings
from analysis.config.calorimeter import Calorimeter
from analysis.config.classifier import DNN, Classifier, Comparison
from analysis.config.document import Places, locate
from analysis.config.frozen import Frozen
from analysis.config.hypotheses import Hypotheses
from analysis.config.inputs import Inputs
from analysis.config.layers import Layers
from analysis.config.parameters import Normalisation, NuisanceEdit, UncertaintyEntry
from analysis.config.plots import Plots
from analysis.config.regions import Region
from analysis.config.scales import ParameterOfInterest
from analysis.config.short_forms import in_long_forms
from analysis.config.simulation import Simulation
from analysis.config.statistics import BiasTest, Binning, Fit, Process, Scan


class Analysis(Inputs):
    """A whole configuration. It remembers its file and the line of each key, so that any message can name them."""

    name: str = "analysis"
    parameters: dict[str, ParameterOfInterest] = {}
    processes: dict[str, Process]
    uncertainties: dict[str, UncertaintyEntry] = {}
    regions: dict[str, Region] = {}
    normalisations: dict[str, Normalisation] = {}
    nuisances: dict[str, NuisanceEdit] = {}
    strengths: dict[str, Names] = {}
    hypotheses: Hypotheses | None = None
    classifier: Classifier = DNN.model_construct()
    frozen: Frozen | None = None
    comparison: Comparison | None = None
    binning: Binning = Binning.model_construct()
    scan: Scan = Scan.model_construct()
    bias_test: BiasTest = BiasTest.model_construct()
    fit: Fit = Fit.model_construct()
    batch: BatchSettings = BatchSettings.model_construct()
    plots: Plots = Plots.model_construct()
    simulation: Simulation | None = None
    calorimeter: Calorimeter = Calorimeter.model_construct()
    _path: Path = PrivateAttr(Path("analysis.yaml"))
    _places: Places = PrivateAttr({})
    _layers: Layers = PrivateAttr(Layers())

    @property
    def path(self) -> Path:
        """The file that this was read from; paths in it are relative to its folder."""
        return self._path

    @property
    def layers(self) -> Layers:
        """The files and the changes that this was made of, as they were when it was read."""
        return self._layers

    @property
    def has_shown_regions(self) -> bool:
        """Whether there is a control or a validation region."""
        return any(region.kind != "signal" for region in self.regions.values())

    @property
    def signal_names(self) -> list[str]:
        """The names of the signal processes."""
        return [name for name, process in self.processes.items() if process.signal]

    @property
    def truth_bins(self) -> dict[str, dict[str, str]]:
        conditions = {}
        for name, process in self.processes.items():
            if process.differential:
                bins = process.differential.bins_of(name)
                conditions[name] = {truth_bin.process: truth_bin.condition for truth_bin in bins}
        return conditions

    @property
    def abcd_channels(self) -> list[str]:
        """The channels in which an ABCD estimate gives a background, and which therefore need no simulated one."""
        channels = []
        for process in self.processes.values():
            if process.abcd:
                channels += process.abcd.channels
        return channels

    def where(self, *key: str | int) -> str:
        """Return the start of a message about a key: its file, its line and its name."""
        return locate(self._path, self._places, key)

    @field_validator("processes", "parameters", mode="before")
    @classmethod
    def _bare_names(cls, value: Any) -> Any:
        """A process or a parameter may be given by its name alone."""
        if not isinstance(value, dict):
            return value
        return {name: {} if entry is None else entry for name, entry in value.items()}

    @field_validator(
        *("parameters", "uncertainties", "normalisations", "nuisances", "regions"),
        *("selection_options", "corrections", "lookups", "filters"),
        mode="before",
    )
    @classmethod
    def _all_commented_out(cls, value: Any) -> Any:
        """A section whose entries are all commented out is empty."""
        return {} if value is None else value

    @field_validator("strengths", mode="before")
    @classmethod
    def _named_after_processes(cls, value: Any) -> Any:
        """A list of processes is short for one strength `mu_PROCESS` for each."""
        return {f"mu_{name}": name for name in value} if isinstance(value, list) else value

    @field_validator("frozen", mode="before")
    @classmethod
    def _folder_alone(cls, value: Any) -> Any:
        return {"folder": value} if isinstance(value, str) else value

    @field_validator("classifier", mode="before")
    @classmethod
    def _default_kind(cls, value: Any) -> Any:
        """A text is short for the kind. Without a kind, a classifier is external if it names scores, else a DNN."""
        if isinstance(value, str):
            return {"kind": value}
        if not isinstance(value, dict):
            return value
        kind = "external" if "scores" in value else "dnn"
        return {"kind": kind} | value

    @model_validator(mode="after")
    def _remember_origin(self, info: ValidationInfo) -> Self:
        if info.context:
            self._path = info.context["path"]
            self._places = info.context.get("places", {})
            self._layers = info.context.get("layers", Layers())
        return self

    @model_validator(mode="after")
    def _spell_out(self) -> Self:
        return in_long_forms(self)
