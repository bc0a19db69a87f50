"""Combine's likelihood of a `Datacard`, as a workspace."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from analysis.errors import AnalysisError
from analysis.inference.engine.bundles import FLOOR
from analysis.inference.engine.formulas import parse_formula, quoted, rename_parameters
from analysis.inference.models.cards.mc_treatments import mc_treatments
from analysis.inference.models.cards.record import (
    SIGNAL_STRENGTH,
    CardChannel,
    CardParameter,
    CardProcess,
    Datacard,
    Factor,
    Gaussian,
    Poisson,
)
from analysis.inference.models.edits import with_asimov_data
from analysis.inference.models.spec import EXTENDED_MODIFIERS, EXTENDED_VERSION, PYHF_VERSION, Workspace
from analysis.inference.models.workspace import POI
from analysis.support.garbage_collector import without_collection

FAR_END = 1e30  # stands for the open end of a range, as JSON has no infinity
STRENGTH_SETTING = {"name": POI, "inits": [1.0], "bounds": [[0.0, 20.0]]}  # Combine's; no result of ours depends on it

Modifier = dict[str, Any]


@without_collection()
def to_workspace(card: Datacard) -> Workspace:
    """Return the workspace of a card, in which Combine's `r` is `mu`.

    A card without observations gets the Asimov data of its background. A parameter that the card itself calls `mu`
    gets an underscore after its name. If the card freezes `r`, the free factors on its signals take the place of `mu`.
    """
    converter = _Converter(card)
    channels: list[dict[str, Any]] = []
    for channel in card.channels:
        channels.append({"name": channel.name, "samples": converter.samples(channel)})
    if not any(process.is_signal for channel in card.channels for process in channel.processes):
        # Such a card can still be combined with others, but a workspace must have its parameter of interest.
        empty = [0.0] * len(card.channels[0].processes[0].yields)
        channels[0]["samples"].append({"name": "no signal", "data": empty, "modifiers": [_normfactor(POI)]})

    observations = []
    for channel in card.channels:
        counts = np.zeros_like(channel.processes[0].yields) if channel.counts is None else channel.counts
        observations.append({"name": channel.name, "data": counts.tolist()})
    config = converter.measurement()
    workspace = {
        "channels": channels,
        "observations": observations,
        "measurements": [{"name": "measurement", "config": config}],
        "version": EXTENDED_VERSION if _needs_extension(card, channels) else PYHF_VERSION,
    }
    if all(channel.counts is None for channel in card.channels):
        return with_asimov_data(workspace, mu=0.0)
    return workspace


def _needs_extension(card: Datacard, channels: list[dict[str, Any]]) -> bool:
    if card.groups or card.freezes_strength or any(parameter.constraint for parameter in card.parameters.values()):
        return True
    samples = [sample for channel in channels for sample in channel["samples"]]
    return any(modifier["type"] in EXTENDED_MODIFIERS for sample in samples for modifier in sample["modifiers"])


class _Converter:
    """Turns the parts of one card into those of a workspace."""

    def __init__(self, card: Datacard) -> None:
        self.card = card
        self.names = {name: name for name in card.parameters} | {SIGNAL_STRENGTH: POI}  # ours, by the card's
        while not card.freezes_strength and self.names.get(POI) in (POI, *(card.parameters.keys() - {POI})):
            self.names[POI] += "_"
        self.starts = {name: parameter.start for name, parameter in card.parameters.items()} | {SIGNAL_STRENGTH: 1.0}
        self.interpolated: set[str] = set()  # the parameters of log-normals and shapes
        for channel in card.channels:
            for process in channel.processes:
                self.interpolated.update(entry.parameter for entry in process.log_normals)
                self.interpolated.update(shape.parameter for shape in process.shapes)

    def samples(self, channel: CardChannel) -> list[dict[str, Any]]:
        """Return the samples of a channel."""
        is_histogram = [process.variances is not None for process in channel.processes]
        has_mc_statistics = channel.mc_statistics is not None and all(is_histogram)
        scales = [self._scale(process, has_mc_statistics) for process in channel.processes]
        samples = []
        for process, scale in zip(channel.processes, scales, strict=True):
            nominal = scale * process.yields
            if process.variances is not None and not (process.shapes or has_mc_statistics):
                nominal = _without_negative_bins(nominal)
            modifiers = self._factors(process) + self._log_normals(process) + self._shapes(process, scale)
            samples.append({"name": process.name, "data": nominal.tolist(), "modifiers": modifiers})
        if has_mc_statistics:
            for sample, modifier in zip(samples, self._mc_statistics(channel, scales), strict=True):
                sample["modifiers"].append(modifier)
        return samples

    def _scale(self, process: CardProcess, has_mc_statistics: bool) -> float:
        """Return the factor from a process's histograms to its sample.

        With autoMCStats a histogram counts as it is, and otherwise only its shape does. A gmN gives the yield for each
        event in the sideband.
        """
        if has_mc_statistics:
            constraint = process.sideband and self.card.parameters[process.sideband.parameter].constraint
            return 1 / max(constraint.count, 1.0) if isinstance(constraint, Poisson) else 1.0
        rate = process.sideband.alpha if process.sideband else process.rate
        return rate / (float(process.yields.sum()) or 1.0)

    def _factors(self, process: CardProcess) -> list[Modifier]:
        modifiers = []
        taken = set()  # a sample has each normfactor only once
        for name, formula in _all_factors(process, self.card):
            if formula is None and name not in self.interpolated and name not in taken:
                modifiers.append(_normfactor(self.names[name]))
                taken.add(name)
            else:
                text = rename_parameters(formula or quoted(name), self.names)
                modifiers.append({"name": name, "type": "expression", "data": {"formula": text}})
        return modifiers

    def _log_normals(self, process: CardProcess) -> list[Modifier]:
        by_parameter: dict[str, dict[str, float]] = {}
        for parameter, down, up in process.log_normals:
            data = by_parameter.setdefault(parameter, {"lo": 1.0, "hi": 1.0})
            data["lo"] *= down
            data["hi"] *= up
        return [{"name": self.names[name], "type": "lnN", "data": data} for name, data in by_parameter.items()]

    def _shapes(self, process: CardProcess, scale: float) -> list[Modifier]:
        kind = "shapeN" if process.morphs_logarithm else "shape"
        sides = scale * np.array([(shape.down, shape.up) for shape in process.shapes])
        modifiers = []
        for shape, (down, up) in zip(process.shapes, sides.tolist(), strict=True):
            data = {"lo_data": down, "hi_data": up}
            if shape.scale != 1:
                data["scale"] = shape.scale
            modifiers.append({"name": self.names[shape.parameter], "type": kind, "data": data})
        return modifiers

    def _mc_statistics(self, channel: CardChannel, scales: list[float]) -> list[Modifier]:
        """Return the autoMCStats modifier of each process of a channel."""
        options = channel.mc_statistics
        assert options is not None
        factors = [self._initial_factor(process) for process in channel.processes]
        treatments = mc_treatments(channel.processes, np.multiply(factors, scales), options)
        modifiers = []
        for process, scale, by_bin in zip(channel.processes, scales, treatments, strict=True):
            errors = scale * np.sqrt(np.asarray(process.variances))
            data = {"errors": errors.tolist(), "treatments": by_bin.tolist(), "histogram_mode": options.histogram_mode}
            modifiers.append({"name": f"prop_bin{channel.name}", "type": "autoMCStats", "data": data})
        return modifiers

    def _initial_factor(self, process: CardProcess) -> float:
        """Return the product of a process's factors before any fit."""
        product = 1.0
        for name, formula in _all_factors(process, self.card):
            product *= float(parse_formula(formula).evaluate(self.starts)) if formula else self.starts[name]
        if not np.isfinite(product):
            raise AnalysisError(
                f"{self.card.path}: a rateParam of {process.name} is not a finite number at the initial values"
            )
        return product

    def measurement(self) -> dict[str, Any]:
        """Return the `config` of the measurement."""
        settings = [self._setting(name, parameter) for name, parameter in self.card.parameters.items()]
        config: dict[str, Any] = {"poi": POI, "parameters": [dict(STRENGTH_SETTING), *settings]}
        if self.card.freezes_strength:
            pois = _free_factors_on_signals(self.card)
            config = {"poi": pois[0], "pois": pois, "parameters": settings}
        for group, members in self.card.groups.items():
            config.setdefault("groups", {})[group] = [self.names[name] for name in members]
        return config

    def _setting(self, name: str, parameter: CardParameter) -> dict[str, Any]:
        bounds = [max(parameter.low, -FAR_END), min(parameter.high, FAR_END)]
        setting: dict[str, Any] = {"name": self.names[name], "inits": [parameter.start], "bounds": [bounds]}
        if parameter.is_frozen:
            setting["fixed"] = True
        constraint = parameter.constraint
        if name in self.interpolated:  # a unit Gaussian is the default there
            if constraint is None:
                setting["constrained"] = False
        elif isinstance(constraint, Gaussian):
            setting |= {"auxdata": [constraint.mean], "sigmas": [constraint.down]}
            if constraint.up != constraint.down:
                setting["sigmas_up"] = [constraint.up]
        elif isinstance(constraint, Poisson):
            setting |= {"auxdata": [constraint.count / constraint.events], "events": [constraint.events]}
        return setting


def _free_factors_on_signals(card: Datacard) -> list[str]:
    """Return the names of the free parameters that scale any signal, and refuse a card that has none."""
    on_signals: set[str] = set()
    for channel in card.channels:
        for process in channel.processes:
            for factor in process.factors if process.is_signal else ():
                on_signals.update(parse_formula(factor.formula).parameters if factor.formula else [factor.name])
    free = [name for name, parameter in card.parameters.items() if not (parameter.constraint or parameter.is_frozen)]
    names = [name for name in free if name in on_signals]
    if not names:
        raise AnalysisError(f"{card.path}: it freezes r, and no free rateParam scales a signal in its place")
    return names


def _all_factors(process: CardProcess, card: Datacard) -> list[Factor]:
    """Return a process's factors, with the signal strength and the count of a sideband among them."""
    factors = [Factor(SIGNAL_STRENGTH)] if process.is_signal and not card.freezes_strength else []
    if process.sideband:
        factors.append(Factor(process.sideband.parameter))
    return factors + process.factors


def _normfactor(name: str) -> Modifier:
    return {"name": name, "type": "normfactor", "data": None}


def _without_negative_bins(yields: NDArray) -> NDArray:
    """Return a histogram cut off at Combine's floor, with its total as it was."""
    total = yields.sum()
    if total == 0:
        return yields
    density = np.maximum(yields / total, FLOOR)
    return total * density / density.sum()
