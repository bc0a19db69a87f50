"""From a workspace, ours or anyone's, to the arrays of a `FitModel`."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from analysis.errors import AnalysisError
from analysis.inference.engine.bundles import MOST_BINS, Bundle, MorphedStack, side_by_side
from analysis.inference.engine.constraints import NEGLIGIBLE
from analysis.inference.engine.likelihood import nominal_totals
from analysis.inference.engine.model import FitModel, Parameters, Stack
from analysis.inference.engine.pooled_errors import PooledErrors, joined_pools
from analysis.inference.models.combine_channel import CombineChannel, slopes_below_zero
from analysis.inference.models.parameters import FIXED_AT_ONE, SIGNAL_STRENGTH, per_bin_parameters, scalar_parameters
from analysis.inference.models.row_factors import FactorEntries
from analysis.inference.models.spec import ChannelSpec, SampleSpec, Workspace, read_spec
from analysis.inference.models.validation import check_yields

MAX_PARAMETERS = 10_000  # besides one factor a bin; their Hessian is dense
MAX_ARRAY_SIZE = 100_000_000  # bins x parameters, and a channel's bins x samples x shapes
WORTH_A_BUNDLE = 4  # stacks


def read_model(workspace: Workspace, needs_background: bool = False, needs_signal: bool = True) -> FitModel:
    """Return the model of a workspace, or raise if its data have no likelihood.

    Args:
        workspace: In pyhf's JSON format.
        needs_background: Whether the background must be able to give the data by itself, as for a limit or a
            significance. A measurement does not need that. Any parameter of interest then ranges from zero upwards.
        needs_signal: Whether the parameter of interest must change some yield.
    """
    builder = _Builder(workspace)
    for channel in builder.spec.channels:
        builder.add(channel)
    model = builder.finish()
    if not model.poi_range:
        model = _without_void_bins(model)
    elif needs_background:
        start, lowest, highest = SIGNAL_STRENGTH
        parameters = model.parameters._replace(start=model.with_mu(model.parameters.start, start))
        model = replace(model, parameters=parameters).with_mu_between(lowest, highest)
    check_yields(model, needs_background, needs_signal)
    return _with_linear_bundles(model)


def _with_linear_bundles(model: FitModel) -> FitModel:
    """Bundle HistFactory's stacks too, where there are enough of them for that to be faster."""
    if len(model.linear_stacks) < WORTH_A_BUNDLE:
        return model
    single = []
    bundles = list(model.bundles)
    for group in side_by_side(model.linear_stacks):
        if len(group) < WORTH_A_BUNDLE:
            single += group
        else:
            bundles.append(Bundle(group))
    return replace(model, linear_stacks=single, bundles=tuple(bundles))


def _without_void_bins(model: FitModel) -> FitModel:
    """Empty the bins that hold nothing but a negative signal, as one simulated event of negative weight can leave.

    No event can be missing from such a bin, yet its total would forbid any signal. Combine too takes it as zero.
    """
    if model.counts.all():
        return model
    background, both = nominal_totals(model)
    is_void = (model.counts == 0) & (np.abs(background) < NEGLIGIBLE) & (both < -NEGLIGIBLE)
    if not is_void.any():
        return model
    stacks = []
    for stack in model.linear_stacks:
        kept = ~is_void[stack.bins]
        stacks.append(replace(stack, nominal=stack.nominal * kept, shifts=stack.shifts * kept))
    return replace(model, linear_stacks=stacks)


class _Builder:
    """Collects the arrays of a model, one channel at a time."""

    def __init__(self, workspace: Workspace) -> None:
        self.spec = read_spec(workspace)
        self.names, table = scalar_parameters(self.spec)
        self.index = {name: position for position, name in enumerate(self.names)}
        self.tables = [table]  # side by side, they describe all of `names`
        self.per_bin = per_bin_parameters(self.spec)
        self.first_index: dict[tuple[str, str], int] = {}  # by promoted modifier and channel
        self.bin_tables: list[NDArray] = []
        self.channels: dict[str, slice] = {}
        self.stacks: list[Stack] = []
        self.morphed_stacks: list[MorphedStack] = []
        self.pooled_errors: list[PooledErrors] = []
        self.factors = FactorEntries(self.index)
        self.rows = 0  # so far
        self.bins = 0

    def add(self, channel: ChannelSpec) -> None:
        """Add a channel."""
        if any(sample.has_combines_templates for sample in channel.samples):
            self._add_combine_channel(channel)
        else:
            self._add_histfactory_channel(channel)
        self.channels[channel.name] = slice(self.bins, self.bins + len(channel.counts))
        self.bins += len(channel.counts)

    def _add_combine_channel(self, channel: ChannelSpec) -> None:
        """Add a channel in which some samples have Combine's templates."""
        for sample in channel.samples:
            if sample.per_bin or (sample.mc_statistics is not None and sample.shapes and not sample.morph):
                raise AnalysisError(
                    f"{sample.where}: a channel with shape, shapeN or autoMCStats cannot have a staterror, shapesys "
                    "or shapefactor, and autoMCStats does not go with a histosys"
                )
        plain = [sample for sample in channel.samples if not sample.has_combines_templates]
        if plain:
            self._add_stacks(plain, False, [slice(0, len(channel.counts))], {})
        morphed = [sample for sample in channel.samples if sample.has_combines_templates]
        _check_shapes_fit(morphed)
        built = CombineChannel(replace(channel, samples=morphed), self.index, self.rows, self.bins, len(self.names))
        self.names += built.cell_names
        self.tables.append(built.cell_table)
        self._check_size(channel, [])
        self.bin_tables.append(built.bin_table)
        self.morphed_stacks += built.stacks
        if built.pool:
            self.pooled_errors.append(built.pool)
        for row, template in enumerate(built.templates, self.rows):
            self.factors.add_sample(row, template.sample)
            self.factors.add_log_normals(row, template.parameters, template.log_rates)
        self.rows += len(morphed)

    def _add_histfactory_channel(self, channel: ChannelSpec) -> None:
        """Add a channel whose templates are linear in their shapes.

        One of its per-bin modifiers is solved in closed form. Any others are promoted to ordinary parameters of single
        bins, and then each bin needs stacks of its own.
        """
        size = len(channel.counts)
        present = [name for name, tables in self.per_bin.items() if channel.name in tables]
        solved = next((name for name in present if not self._links_channels(name)), None)
        promoted = {name: self._promote(name, channel.name) for name in present if name != solved}
        self._check_size(channel, list(promoted))

        if solved is None:
            self.bin_tables.append(FIXED_AT_ONE.repeat(size, axis=1))
        else:
            self.bin_tables.append(self.per_bin[solved][channel.name])
        runs = [slice(first, first + 1) for first in range(size)] if promoted else [slice(0, size)]
        with_factor = [sample for sample in channel.samples if solved is None or solved in sample.per_bin]
        without_factor = [sample for sample in channel.samples if sample not in with_factor]
        self._add_stacks(with_factor, True, runs, promoted)
        if without_factor:
            self._add_stacks(without_factor, False, runs, promoted)

    def _check_size(self, channel: ChannelSpec, promoted: list[str]) -> None:
        parameters = len(self.names)
        bins = self.bins + len(channel.counts)
        if parameters <= MAX_PARAMETERS and parameters * bins <= MAX_ARRAY_SIZE:
            return
        message = (
            f"channel {channel.name!r}: the fit is too large, with {parameters} parameters besides one factor "
            f"a bin (at most {MAX_PARAMETERS}, and {MAX_ARRAY_SIZE:.0e} parameters x bins)"
        )
        if promoted:
            message += f"; each bin of {', '.join(map(repr, promoted))} counts as one"
        raise AnalysisError(message)

    def _links_channels(self, name: str) -> bool:
        return self.spec.kinds[name] == "shapefactor" and len(self.per_bin[name]) > 1

    def _promote(self, name: str, channel: str) -> int:
        """Make a parameter of each bin of a modifier, and return the index of the first."""
        key = (name, "" if self._links_channels(name) else channel)
        if key not in self.first_index:
            table = self.per_bin[name][channel]
            self.first_index[key] = len(self.names)
            self.names += [f"{name}[{index}]" for index in range(table.shape[1])]
            self.tables.append(table)
        return self.first_index[key]

    def _add_stacks(self, samples: list[SampleSpec], scaled: bool, runs: list[slice], promoted: dict[str, int]) -> None:
        """Add a stack of these samples for each run of the channel's bins."""
        nominal = np.array([sample.nominal for sample in samples])
        shapes, shifts = _shifts(samples)
        shape_parameters = np.array([self.index[name] for name in shapes], dtype=np.intp)
        names = [sample.name for sample in samples]
        for run in runs:
            for row, sample in enumerate(samples, self.rows):
                self.factors.add_sample(row, sample)
                for name in sample.per_bin:
                    if name in promoted:
                        self.factors.add_free_factor(row, promoted[name] + run.start)
            rows = slice(self.rows, self.rows + len(samples))
            bins = slice(self.bins + run.start, self.bins + run.stop)
            run_shifts = np.ascontiguousarray(shifts[..., run])
            self.stacks.append(Stack(names, rows, bins, scaled, nominal[:, run], shape_parameters, run_shifts))
            self.rows = rows.stop

    def _slopes_below_zero(self, bin_factors: Parameters) -> NDArray | None:
        if not self.spec.is_extended or self.spec.poi in self.spec.only_in_formulas:
            return None
        slopes = np.concatenate([slopes_below_zero(channel) for channel in self.spec.channels])
        slopes[bin_factors.floating] = -np.inf  # Combine too solves for such a factor as if there were a wall
        return slopes if np.isfinite(slopes).any() else None

    def finish(self) -> FitModel:
        """Return the model of the channels that were added."""
        parameters = Parameters(*np.concatenate(self.tables, axis=1))
        bin_factors = Parameters(*np.concatenate(self.bin_tables, axis=1))
        is_alpha = np.array([self.spec.kinds.get(name) == "normsys" for name in self.names])
        is_flat = parameters.unconstrained
        poi = self.index[self.spec.poi]
        poi_range = None
        if not self.spec.poi_is_strength:
            poi_range = (float(parameters.lower[poi]), float(parameters.upper[poi]))
        factors, other_factors = self.factors.by_kind(self.rows, len(self.names))
        return FitModel(
            channels=self.channels,
            linear_stacks=self.stacks,
            factors=factors,
            names=self.names,
            interpolated=is_alpha & ~is_flat,
            per_bin=np.arange(len(self.names)) >= len(self.index),
            parameters=parameters,
            bin_factors=bin_factors,
            poi=poi,
            counts=np.concatenate([channel.counts for channel in self.spec.channels]),
            other_factors=other_factors,
            bundles=tuple(map(Bundle, side_by_side(self.morphed_stacks))),
            pooled_errors=joined_pools(self.pooled_errors, MOST_BINS),
            poi_range=poi_range,
            pois=tuple(self.index[name] for name in self.spec.pois if name in self.index),
            in_formulas=frozenset(self.index[name] for name in self.spec.in_formulas),
            slopes_below_zero=self._slopes_below_zero(bin_factors),
        )


def _check_shapes_fit(samples: list[SampleSpec]) -> None:
    shapes = set().union(*(sample.shapes for sample in samples))
    if len(shapes) * len(samples) * len(samples[0].nominal) > MAX_ARRAY_SIZE:
        raise AnalysisError(f"{samples[0].where}: more than {MAX_ARRAY_SIZE:.0e} shapes x samples x bins in a channel")


def _shifts(samples: list[SampleSpec]) -> tuple[list[str], NDArray]:
    """Return the names of the samples' shapes, and their odd and even parts as (2, shapes, samples, bins)."""
    _check_shapes_fit(samples)
    position: dict[str, int] = {}
    for sample in samples:
        for name in sample.shapes:
            position.setdefault(name, len(position))
    bins = len(samples[0].nominal)
    shifts = np.zeros((2, len(position), len(samples), bins))
    odd, even = shifts
    for row, sample in enumerate(samples):
        if sample.shapes:
            down, up = sample.variations().transpose(1, 0, 2)
            shapes = [position[name] for name in sample.shapes]
            odd[shapes, row] = (up - down) / 2
            even[shapes, row] = (up + down) / 2 - sample.nominal
    return list(position), shifts
