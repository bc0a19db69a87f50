"""The processes of one channel as samples of a workspace."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from analysis.inference.engine.formulas import quoted
from analysis.inference.models.effects import ChannelEffects, staterror_name
from analysis.inference.models.spec import ONE_BIN, SUBTRACTED
from analysis.inference.models.templates import Floating, Scale

Modifier = dict[str, Any]


@dataclass(frozen=True)
class _Sample:
    """A process, or a part of one.

    Attributes:
        name: The sample's.
        yields: Of each bin.
        factors: Its modifiers that multiply all bins alike.
        shapes: By uncertainty, its yields at -1 and +1 sigma, of shape (2, bins).
        errors: The MC error of each bin, or None if the sample does not carry the bins' own factors.
    """

    name: str
    yields: NDArray
    factors: list[Modifier]
    shapes: dict[str, NDArray] = field(default_factory=dict)
    errors: NDArray | None = None

    def in_bins(self, is_kept: NDArray[np.bool_]) -> "_Sample":
        """Return the sample with zeros in all bins but these."""
        shapes = {name: sides * is_kept for name, sides in self.shapes.items()}
        errors = None if self.errors is None else self.errors * is_kept
        return replace(self, yields=self.yields * is_kept, shapes=shapes, errors=errors)

    @property
    def is_empty(self) -> bool:
        has_errors = self.errors is not None and self.errors.any()
        return not (self.yields.any() or has_errors or any(sides.any() for sides in self.shapes.values()))

    def entry(self, channel: str) -> dict[str, Any]:
        """Return the sample in pyhf's format."""
        modifiers = list(self.factors)
        for name, sides in self.shapes.items():
            down, up = sides.tolist()
            modifiers.append(_modifier(name, "histosys", {"lo_data": down, "hi_data": up}))
        if self.errors is not None:
            modifiers.append(_modifier(staterror_name(channel), "staterror", self.errors.tolist()))
        return {"name": self.name, "data": self.yields.tolist(), "modifiers": modifiers}


def samples_of(
    channel: ChannelEffects, scales: Sequence[Scale], floating: Sequence[Floating], mc_statistics: bool
) -> list[dict[str, Any]]:
    """Return the channel's samples in pyhf's format, without those that are empty.

    Args:
        channel: Its yields and uncertainties.
        scales: The factors of the parameters of interest, at most one for each process.
        floating: The free factors.
        mc_statistics: Whether the backgrounds carry a factor for the MC error of each bin.
    """
    free: dict[str, list[Modifier]] = {process: [] for process in channel.processes}
    of_bins: dict[str, list[Floating]] = {process: [] for process in channel.processes}
    for scale in scales:
        for process in scale.processes:
            free[process] += _scale_modifiers(scale)
    for factor in floating:
        for process in set(factor.processes) if factor.applies_in(channel.name) else ():
            if factor.bin is None:
                free[process].append(_modifier(factor.name, "normfactor", None))
            else:
                of_bins[process].append(factor)

    rates = _normsys_by_process(channel)
    shapes = _shapes_by_process(channel)
    entries = []
    for row, process in enumerate(channel.processes):
        errors = None
        if mc_statistics and not channel.is_signal[row]:  # on the signal, the background's error would grow with mu
            errors = np.where(channel.background > 0, np.sqrt(channel.variances[row]), 0.0)
        whole = _Sample(process, channel.yields[row], free[process] + rates[row], shapes[row], errors)
        if whole.is_empty:
            continue
        for part in _split_by_subtractions(whole, channel, free):
            entries += [sample.entry(channel.name) for sample in _split_by_bins(part, of_bins[process])]
    return entries


def _scale_modifiers(scale: Scale) -> list[Modifier]:
    """Return a scale as normfactors if it is a product of different parameters, which pyhf can fit too."""
    terms = [term.strip() for term in scale.formula.split("*")]
    names = [quoted(name) for name in scale.names]
    if terms == names or [scale.formula] == names:
        return [_modifier(name, "normfactor", None) for name in scale.names]
    return [_modifier(f"scale of {scale.processes[0]}", "expression", {"formula": scale.formula})]


def _split_by_subtractions(whole: _Sample, channel: ChannelEffects, free: dict[str, list[Modifier]]) -> list[_Sample]:
    """Return a process as samples. A subtracted simulation with free factors of its own becomes one, with these too."""
    parts = []
    for subtraction in channel.subtractions:
        if subtraction.estimate != whole.name:
            continue
        factors = [factor for factor in free[subtraction.process] if factor not in free[whole.name]]
        if factors:
            name = f"{whole.name}{SUBTRACTED}{subtraction.process}"
            errors = None if whole.errors is None else np.zeros_like(whole.errors)
            parts.append(_Sample(name, subtraction.yields, factors + whole.factors, errors=errors))
    if not parts:
        return [whole]
    in_parts = sum(part.yields for part in parts)
    shapes = {name: sides - in_parts for name, sides in whole.shapes.items()}
    return [replace(whole, yields=whole.yields - in_parts, shapes=shapes), *parts]


def _split_by_bins(whole: _Sample, factors: Sequence[Floating]) -> list[_Sample]:
    """Return a sample for each bin if there are factors of single bins, and else the whole."""
    if not factors:
        return [whole]
    bins = np.arange(len(whole.yields))
    parts = []
    for number in bins:
        modifiers = [_modifier(factor.name, "normfactor", None) for factor in factors if factor.bin == number]
        part = whole.in_bins(bins == number)
        if not part.is_empty:
            parts.append(replace(part, name=f"{whole.name}{ONE_BIN}{number}", factors=modifiers + whole.factors))
    return parts


def _normsys_by_process(channel: ChannelEffects) -> list[list[Modifier]]:
    by_process: list[list[Modifier]] = [[] for _ in channel.processes]
    for name, factors in channel.rates.items():
        for modifiers, (down, up) in zip(by_process, factors.T.tolist(), strict=True):
            if (down, up) != (1, 1):
                modifiers.append(_modifier(name, "normsys", {"lo": down, "hi": up}))
    return by_process


def _shapes_by_process(channel: ChannelEffects) -> list[dict[str, NDArray]]:
    by_process: list[dict[str, NDArray]] = [{} for _ in channel.processes]
    for name, templates in channel.shapes.items():
        for row in np.flatnonzero((templates != channel.yields).any(axis=(0, 2))):
            by_process[row][name] = templates[:, row]
    return by_process


def _modifier(name: str, kind: str, data: Any) -> Modifier:
    return {"name": name, "type": kind, "data": data}
