"""The parameters of interest of a workspace, and the factors that they put on processes."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from analysis.errors import AnalysisError, suggestion
from analysis.inference.models.templates import Parameter, Scale

POI = "mu"


@dataclass(frozen=True)
class Interest:
    """What a workspace is to measure, or to set a limit on.

    Attributes:
        parameters: The first is the workspace's `poi`.
        scales: The factors on processes. Several on one process multiply.
        is_search: Whether the first parameter is a signal strength, which is zero in blind data.
    """

    parameters: Sequence[Parameter]
    scales: Sequence[Scale]
    is_search: bool

    @classmethod
    def of(
        cls, signals: Sequence[str], parameters: Sequence[Parameter], scales: Mapping[str, str], as_search: bool
    ) -> "Interest":
        """Return what the arguments of `build_workspace` of these names ask for."""
        scaled_by: dict[str, list[str]] = {}
        for process, formula in scales.items():
            scaled_by.setdefault(formula, []).append(process)
        factors = [Scale(formula, processes) for formula, processes in scaled_by.items()]
        _require_declared(factors, parameters)
        measurement = cls(parameters, factors, is_search=False)
        if parameters and not as_search:
            return measurement
        return measurement._as_search(signals)

    @property
    def values(self) -> dict[str, float]:
        """The prediction for each parameter."""
        return {parameter.name: parameter.value for parameter in self.parameters}

    @property
    def blind_values(self) -> dict[str, float]:
        """The values for which Asimov data stand."""
        return self.values | {POI: 0.0} if self.is_search else self.values

    def factors_at(self, values: Mapping[str, float], processes: Sequence[str]) -> NDArray[np.float64]:
        """Return the product of the scales on each process, for these values of the parameters."""
        factors = np.ones(len(processes))
        for scale in self.scales:
            factor = scale.at(values)
            if not math.isfinite(factor):
                place = ", ".join(f"{name} = {values[name]:g}" for name in scale.names)
                raise AnalysisError(f"the scale {scale.formula!r} of {scale.processes[0]!r} is no number at {place}")
            factors[np.isin(list(processes), scale.processes)] *= factor
        return factors

    def scaled_by(self, name: str) -> list[str]:
        """Return the processes that depend on a parameter."""
        processes: list[str] = []
        for scale in self.scales:
            if name in scale.names:
                processes += scale.processes
        return processes

    def _as_search(self, signals: Sequence[str]) -> "Interest":
        """Return the model for a limit on `mu`. Unless that is declared, it is a new factor on all the signals."""
        if POI in self.values:
            mu_first = sorted(self.parameters, key=lambda parameter: parameter.name != POI)
            return Interest(mu_first, self.scales, is_search=True)

        # The signals are those of the predicted values. If nothing is left of them there, they are the simulated ones.
        has_predicted_signal = self.factors_at(self.values, signals).any()
        scales = [Scale(POI, list(signals))]
        scale_signals: set[str] = set()
        scale_backgrounds: set[str] = set()
        for scale in self.scales:
            of_signals = [process for process in scale.processes if process in signals]
            of_backgrounds = [process for process in scale.processes if process not in signals]
            if of_signals:
                scale_signals.update(scale.names)
            if of_signals and has_predicted_signal:
                scales.append(Scale(repr(scale.at(self.values)), of_signals))
            if of_backgrounds:
                scale_backgrounds.update(scale.names)
                scales.append(Scale(scale.formula, of_backgrounds))

        parameters = [Parameter(POI)]
        for parameter in self.parameters:
            if parameter.name not in scale_backgrounds:
                continue
            if parameter.name in scale_signals:  # mu has taken its place
                parameter = replace(parameter, bounds=(parameter.value, parameter.value))
            parameters.append(parameter)
        return Interest(parameters, scales, is_search=True)


def _require_declared(scales: Sequence[Scale], parameters: Sequence[Parameter]) -> None:
    declared = [parameter.name for parameter in parameters]
    for scale in scales:
        for name in scale.names:
            if name not in declared:
                raise AnalysisError(f"the scale {scale.formula!r}: {name!r} is unknown{suggestion(name, declared)}")
