"""The yield of any set of samples in any group of bins, with its error to first order, before or after a fit."""

import copy
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from analysis.inference.engine.likelihood import Yields
from analysis.inference.engine.model import FitModel
from analysis.inference.engine.ranges import Binding, bindings_at
from analysis.inference.models.edits import mask_channels
from analysis.inference.models.reader import read_model
from analysis.inference.models.spec import Workspace, process_of, read_spec
from analysis.inference.results.covariance import best_point, covariance, model_with_mu


@dataclass(frozen=True)
class Propagation:
    """What is known of a model's parameters, in the order of `model.names`.

    Each bin's own factor is `gamma`. It follows the parameters with `gamma_slopes`, and apart from that has the
    variance `gamma_variance`. `mc_variances` says for each sample how much it adds to the MC variance of each bin.
    `bindings` are the ends of ranges at which the fit stopped.
    """

    model: FitModel
    mc_variances: Mapping[str, NDArray]
    values: NDArray
    covariance: NDArray
    gamma: NDArray
    gamma_slopes: NDArray
    gamma_variance: NDArray
    bindings: Sequence[Binding] = ()

    @classmethod
    def before_fit(cls, workspace: Workspace) -> Self:
        """With a signal strength of 1. A free parameter has no error yet.

        Args:
            workspace: A pyhf workspace.
        """
        model = read_model(workspace, needs_signal=False)
        parameters, factors = model.parameters, model.bin_factors
        values, slopes = model.with_mu(parameters.nominal, 1.0), np.zeros((len(model.names), len(model.counts)))
        variances: dict[str, NDArray] = defaultdict(lambda: np.zeros(len(model.counts)))
        for channel in read_spec(workspace).channels:
            for sample in channel.samples:
                variances[process_of(sample.name)][model.channels[channel.name]] += sample.variance
        matrix = np.diag(parameters.width**2)
        return cls(model, dict(variances), values, matrix, factors.nominal, slopes, factors.width**2)

    def after_fit(self, workspace: Workspace, fitted: Sequence[str], mu: float | None = None) -> Self:
        """After a fit to some channels. What they do not depend on keeps its value and its error.

        Args:
            workspace: The one that gave this prediction.
            fitted: The channels whose data are fitted.
            mu: Holds the signal strength, as 0 does for a background-only fit.
        """
        whole = self.model
        part = model_with_mu(mask_channels(workspace, [name for name in whole.channels if name not in fitted]), mu)
        point, places = best_point(part), np.array([whole.names.index(name) for name in part.names])
        bins = np.concatenate([np.arange(len(whole.counts))[whole.channels[name]] for name in part.channels])
        after = replace(
            self,
            values=self.values.copy(),
            covariance=self.covariance.copy(),
            gamma=self.gamma.copy(),
            gamma_slopes=self.gamma_slopes.copy(),
            gamma_variance=self.gamma_variance.copy(),
            bindings=bindings_at(point),
        )
        after.values[places] = point.values
        after.covariance[np.ix_(places, places)] = covariance(part, point)
        after.gamma[bins] = point.gamma
        after.gamma_slopes[np.ix_(places, bins)], after.gamma_variance[bins] = point.gamma_response()
        return after

    def with_mu(self, mu: float) -> Self:
        """The same with another signal strength, such as 1 after a background-only fit."""
        return replace(self, values=self.model.with_mu(self.values, mu))

    def total(self, samples: Collection[str], groups: NDArray[np.intp]) -> tuple[NDArray, NDArray]:
        """The summed yield of some samples in each group of bins, and its error.

        Args:
            samples: Their names.
            groups: For each bin of the model the number of its group, or -1.
        """
        # The model of these samples alone is the whole one with the others' factors at zero.
        chosen, parts = copy.copy(self._yields), np.zeros((2, len(groups)))
        names = [process_of(name) for stack in self.model.stacks for name in stack.samples]
        chosen.factors = chosen.factors * np.isin(names, list(samples))
        for stack, template in zip(self.model.stacks, self._yields.templates, strict=True):
            parts[int(stack.scaled), stack.bins] = chosen.factors[stack.rows] @ template
        (rest, scaled), (of_rest, of_scaled) = parts, chosen.jacobians()

        bins = np.flatnonzero(groups >= 0)
        add_up = sparse.csr_array((np.ones(len(bins)), (groups[bins], bins)), (groups.max() + 1, len(groups)))
        # A bin's factor stands for the sum of its samples' MC errors. Each sample takes its share of what the fit says
        # about that sum, and keeps the rest of its own error.
        share, whole = self._share_of_variance(samples, scaled), self._yields.parts[1]
        slopes = add_up @ (of_rest + self.gamma * of_scaled + share * whole * self.gamma_slopes).T
        own = share**2 * self.gamma_variance + share * (1 - share) * self.model.bin_factors.width**2
        variance = ((slopes @ self.covariance) * slopes).sum(axis=1) + add_up @ (whole**2 * own)
        return add_up @ (rest + self.gamma * scaled), np.sqrt(variance.clip(0))

    def _share_of_variance(self, samples: Collection[str], scaled: NDArray) -> NDArray:
        """In each bin. Without an MC error it is their share of the yield that the bin's factor scales."""
        variances, whole = np.array(list(self.mc_variances.values())), self._yields.parts[1]
        chosen, total = np.isin(list(self.mc_variances), list(samples)) @ variances, variances.sum(axis=0)
        of_yield = np.divide(scaled, whole, out=np.zeros_like(whole), where=whole != 0)
        return np.divide(chosen, total, out=of_yield, where=total > 0)

    @cached_property
    def _yields(self) -> Yields:
        yields = Yields(self.model, self.values)
        _ = yields.templates, yields.log_slopes  # computed once here, and not in each copy
        return yields
