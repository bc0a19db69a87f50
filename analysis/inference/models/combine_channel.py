"""The arrays of those samples of a channel that have Combine's `shape`, `shapeN` or `autoMCStats`."""

import math
from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from analysis.errors import AnalysisError
from analysis.inference.engine.bundles import Cells, MorphedStack
from analysis.inference.engine.pooled_errors import PooledErrors
from analysis.inference.models.parameters import FIXED_AT_ONE
from analysis.inference.models.spec import ChannelSpec, SampleSpec, entry, numbers

# What stands for the MC error of a sample in a bin: one Gaussian of all samples, or a parameter of this one alone.
POOLED, POISSON, GAUSSIAN, NONE = TREATMENTS = ("pooled", "poisson", "gaussian", "none")
SMALLEST_RATE_CHANGE = 1e-3  # Combine leaves a sample's total alone if both sides of a shape change it by less
SMALLEST_SMOOTH_REGION = 0.01  # with a negative scale Combine has none, which a fit could not settle on
REACH = 7.0  # of the parameters of the MC statistics, in standard deviations
_UNIT_GAUSSIAN = (0.0, -REACH, REACH, 0.0, 1.0, 0.0, 0.0)  # as a column of a table of parameters


class Template:
    """One sample, with each of its shapes split into a change of its rate and a shift that keeps its total.

    Attributes:
        parameters: The index of each shape's parameter.
        log_rates: The logarithms of the factors on its total at -1 and +1 sigma, as (2, shapes).
        shifts: The odd and the even part of each shape, as (2, shapes, bins).
        sharpness: Of each shape's smooth |alpha|.
        errors: The MC error of each bin.
        treatments: One of the `TREATMENTS` for each bin.
    """

    def __init__(self, sample: SampleSpec, index: Mapping[str, int]) -> None:
        self.sample = sample
        self.is_logarithmic = sample.morph == "shapeN"
        self.errors, self.treatments, splits_rates = _mc_statistics(sample)
        # Combine takes a sample as a rate times a density, unless it has autoMCStats: then as a plain histogram.
        self.keeps_total = self.is_logarithmic or sample.mc_statistics is None
        self.parameters = np.array([index[name] for name in sample.shapes], dtype=np.intp)

        scales = _scales(sample)
        sides = sample.variations().swapaxes(0, 1)  # (2, shapes, bins)
        self.log_rates = np.zeros((2, len(scales)))
        if sample.shapes and splits_rates:
            rates = _rates(sample, sides)
            sides = sides / rates[..., None]
            is_kept = (np.abs(rates - 1) >= SMALLEST_RATE_CHANGE).any(axis=0)
            self.log_rates = is_kept * scales * np.log(rates)

        down, up = self._changes(sides)
        self.shifts = np.array([up - down, up + down]) * scales[:, None] / 2
        # The interpolation is in scale x alpha, and smooth as far as the smallest scale, if that is below 1.
        self.sharpness = scales / max(scales.min(initial=1.0), SMALLEST_SMOOTH_REGION)
        self.is_plain = bool((self.sharpness == 1).all())

    def _changes(self, sides: NDArray) -> NDArray:
        nominal = self.sample.nominal
        if not self.is_logarithmic:
            return sides - nominal
        has_logarithm = (sides > 0) & (nominal > 0)
        return np.log(np.divide(sides, nominal, out=np.ones_like(sides), where=has_logarithm))


def _scales(sample: SampleSpec) -> NDArray:
    scales = [data.get("scale", 1.0) for data in sample.shapes.values()]
    if not scales:
        return np.zeros(0)
    array = numbers({"scale": scales}, "scale", sample.where)
    if not array.all():
        raise AnalysisError(f"{sample.where}: the 'scale' of a shape cannot be 0")
    return array


def _rates(sample: SampleSpec, sides: NDArray) -> NDArray:
    """Return the total of each side of each shape over the nominal total, as (2, shapes)."""
    totals = sides.sum(axis=-1)
    if totals.min() <= 0 or sample.nominal.sum() <= 0:
        name = list(sample.shapes)[totals.min(axis=0).argmin()]
        raise AnalysisError(f"{sample.where}, {sample.morph} {name!r}: the nominal and both totals must be positive")
    return totals / sample.nominal.sum()


def _mc_statistics(sample: SampleSpec) -> tuple[NDArray, NDArray, bool]:
    """Return each bin's error and treatment, and whether a shape's change of rate is split off."""
    bins = len(sample.nominal)
    data = sample.mc_statistics
    if data is None:
        return np.zeros(bins), np.full(bins, NONE), True
    where = f"{sample.where}, autoMCStats"
    errors = numbers(data, "errors", where, bins)
    treatments = entry(data, "treatments", list, where)
    if len(treatments) != bins or any(treatment not in TREATMENTS for treatment in treatments):
        raise AnalysisError(f"{where}: 'treatments' must hold one of {', '.join(TREATMENTS)} for each of {bins} bins")
    mode = data.get("histogram_mode", 1)
    if mode not in (1, 2):
        raise AnalysisError(f"{where}: 'histogram_mode' must be 1 or 2")
    return errors, np.where(errors != 0, treatments, NONE), mode == 1


def effective_events(yields: NDArray | float, errors: NDArray | float) -> NDArray:
    """Return the whole number of unweighted events that would have the same relative errors."""
    return np.floor(0.5 + np.divide(yields, errors) ** 2)


def slopes_below_zero(channel: ChannelSpec) -> NDArray:
    """Return the slope of each empty bin's term where a negative signal makes it expect less than nothing.

    Combine lets that term, which is the expectation itself, fall on. With autoMCStats it cuts it off at zero. It only
    demands that a channel's total is positive. The slope is -inf where the expectation may not be negative.
    """
    is_combines = any(sample.log_normals or sample.has_combines_templates for sample in channel.samples)
    is_cut_off = any(sample.mc_statistics is not None for sample in channel.samples)
    is_open = (channel.counts == 0) & (is_cut_off or (is_combines and channel.counts.any()))
    return np.where(is_open, 0.0 if is_cut_off else 1.0, -np.inf)


class CombineChannel:
    """Builds the stacks and the MC parameters of one channel.

    Attributes:
        templates: Its samples, in the order of their rows.
        stacks: They hold these rows.
        pool: Its pooled MC errors, if it has any.
        bin_table: The table of the bins' own parameters.
        cell_names: The names of the parameters of single samples in single bins.
        cell_table: Their table.
    """

    def __init__(
        self, channel: ChannelSpec, index: Mapping[str, int], row: int, first_bin: int, parameter: int
    ) -> None:
        """Take each parameter's `index` by its name, and the model's first unused row, bin and parameter."""
        self.name = channel.name
        self.bins = slice(first_bin, first_bin + len(channel.counts))
        self.first_parameter = parameter
        self.cell_names: list[str] = []
        self._cell_columns: list[tuple[float, ...]] = []
        self.templates: list[Template] = []
        self.stacks = []
        for group in _alike([Template(sample, index) for sample in channel.samples]):
            self.stacks.append(self._stack(group, row + len(self.templates)))
            self.templates += group
        self.cell_table = np.array(self._cell_columns).reshape(-1, len(_UNIT_GAUSSIAN)).T

        variances = np.array([template.errors**2 * (template.treatments == POOLED) for template in self.templates])
        is_pooled = variances.any(axis=0)
        self.bin_table = np.where(is_pooled, np.array(_UNIT_GAUSSIAN)[:, None], FIXED_AT_ONE)
        rows = slice(row, row + len(self.templates))
        self.pool = PooledErrors(rows, self.bins, variances) if is_pooled.any() else None

    def _stack(self, templates: list[Template], row: int) -> MorphedStack:
        nominal = np.array([template.sample.nominal for template in templates])
        parameters = np.unique(np.concatenate([template.parameters for template in templates]))
        shifts = np.zeros((2, len(parameters), *nominal.shape))
        sharpness = np.ones(len(parameters))
        for position, template in enumerate(templates):
            shapes = parameters.searchsorted(template.parameters)
            shifts[:, shapes, position] = template.shifts
            sharpness[shapes] = template.sharpness
        first = templates[0]
        totals = nominal.sum(axis=1)
        if first.keeps_total and totals.min() <= 0:
            where = templates[totals.argmin()].sample.where
            raise AnalysisError(f"{where}: the total of a sample with shapeN must be positive")
        return MorphedStack(
            samples=[template.sample.name for template in templates],
            rows=slice(row, row + len(templates)),
            bins=self.bins,
            scaled=False,
            nominal=nominal.clip(0) if first.is_logarithmic else nominal,
            shape_parameters=parameters,
            shifts=shifts,
            sharpness=sharpness,
            is_logarithmic=first.is_logarithmic,
            keeps_totals=first.keeps_total,
            cells=self._add_cells(templates),
        )

    def _add_cells(self, templates: list[Template]) -> Cells:
        """Add a parameter for each bin in which one of these samples has its MC error apart."""
        first = self.first_parameter + len(self.cell_names)
        samples, bins, errors = [], [], []
        for position, template in enumerate(templates):
            is_counted = template.treatments == POISSON
            for index in np.flatnonzero(is_counted | (template.treatments == GAUSSIAN)).tolist():
                self.cell_names.append(f"prop_bin{self.name}_bin{index}_{template.sample.name}")
                samples.append(position)
                bins.append(index)
                if is_counted[index]:
                    events = effective_events(template.sample.nominal[index], template.errors[index])
                    self._cell_columns.append(_counted_factor(max(float(events), 1.0)))
                    errors.append(0.0)
                else:
                    self._cell_columns.append(_UNIT_GAUSSIAN)
                    errors.append(template.errors[index])
        parameters = first + np.arange(len(samples))
        return Cells(parameters, np.array(samples, dtype=np.intp), np.array(bins, dtype=np.intp), np.array(errors))


def _counted_factor(events: float) -> tuple[float, ...]:
    """Return the column of a factor with the Poisson constraint of this many events."""
    highest = 1 + REACH / math.sqrt(events) + REACH**2 / (2 * events)  # about REACH standard deviations
    return 1.0, 1e-10, highest, 1.0, 0.0, events, 0.0


def _alike(templates: list[Template]) -> list[list[Template]]:
    """Sort samples into groups that can share a stack: they morph alike, and each parameter has one sharpness."""
    groups: list[list[Template]] = []
    for template in templates:
        for group in groups:
            if all(_can_share_a_stack(template, other) for other in group):
                group.append(template)
                break
        else:
            groups.append([template])
    return groups


def _can_share_a_stack(first: Template, second: Template) -> bool:
    if (first.is_logarithmic, first.keeps_total) != (second.is_logarithmic, second.keeps_total):
        return False
    if first.is_plain and second.is_plain:
        return True
    _, in_first, in_second = np.intersect1d(first.parameters, second.parameters, return_indices=True)
    return bool((first.sharpness[in_first] == second.sharpness[in_second]).all())
