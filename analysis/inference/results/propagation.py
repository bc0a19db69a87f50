"""The yield of any set of samples in any group of bins, with its error to first order, before or after a fit."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from analysis.inference.engine.model import FitModel
from analysis.inference.engine.ranges import Binding, bindings_at
from analysis.inference.engine.yields import Yields
from analysis.inference.models.edits import mask_channels
from analysis.inference.models.reader import read_model
from analysis.inference.models.spec import Workspace, predicted_values, process_of, read_spec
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
        """Return what is known before any fit, with the signal as predicted. A free parameter has no error yet.

        Args:
            workspace: A pyhf workspace.
        """
        model = read_model(workspace, needs_signal=False)
        variances: dict[str, NDArray] = defaultdict(lambda: np.zeros(len(model.counts)))
        for channel in read_spec(workspace).channels:
            for sample in channel.samples:
                variances[process_of(sample.name)][model.channels[channel.name]] += sample.variance
        return cls(
            model=model,
            mc_variances=dict(variances),
            values=model.with_mu(model.parameters.nominal, predicted_mu(workspace)),
            covariance=np.diag(model.parameters.width**2),
            gamma=model.bin_factors.nominal,
            gamma_slopes=np.zeros((len(model.names), len(model.counts))),
            gamma_variance=model.bin_factors.width**2,
        )

    def after_fit(self, workspace: Workspace, fitted: Sequence[str], mu: float | None = None) -> Self:
        """Return what is known after a fit to some channels. What they do not depend on keeps its value and error.

        Args:
            workspace: The one that gave this prediction.
            fitted: The channels whose data are fitted.
            mu: Holds the signal strength, as 0 does for a background-only fit.
        """
        whole = self.model
        masked = [name for name in whole.channels if name not in fitted]
        part = model_with_mu(mask_channels(workspace, masked), mu)
        point = best_point(part)

        # Where the parameters and the bins of that part lie in the whole model.
        places = np.array([whole.names.index(name) for name in part.names])
        all_bins = np.arange(len(whole.counts))
        bins = np.concatenate([all_bins[whole.channels[name]] for name in part.channels])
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
        """Return the same with another signal strength, such as 1 after a background-only fit."""
        return replace(self, values=self.model.with_mu(self.values, mu))

    def total(self, samples: Collection[str], groups: NDArray[np.intp]) -> tuple[NDArray, NDArray]:
        """Return the summed yield of some samples in each group of bins, and its error.

        Args:
            samples: Their names.
            groups: For each bin of the model the number of its group, or -1.
        """
        names = [process_of(name) for stack in self.model.stacks for name in stack.samples]
        is_chosen = np.isin(names, list(samples))
        rest, scaled = self._yields.parts_of(is_chosen)
        of_rest, of_scaled = self._yields.jacobians(is_chosen)

        bins = np.flatnonzero(groups >= 0)
        shape = groups.max() + 1, len(groups)
        add_up = sparse.csr_array((np.ones(len(bins)), (groups[bins], bins)), shape)  # from bins to groups
        # A bin's factor stands for the sum of its samples' MC errors. Each sample takes its share of what the fit says
        # about that sum, and keeps the rest of its own error.
        share = self._share_of_variance(samples, scaled)
        whole = self._yields.parts[1]
        slopes = add_up @ (of_rest + self.gamma * of_scaled + share * whole * self.gamma_slopes).T
        from_parameters = ((slopes @ self.covariance) * slopes).sum(axis=1)
        relative_mc_variance = share**2 * self.gamma_variance + share * (1 - share) * self.model.bin_factors.width**2
        variance = from_parameters + add_up @ (whole**2 * relative_mc_variance)
        return add_up @ (rest + self.gamma * scaled), np.sqrt(variance.clip(0))

    def _share_of_variance(self, samples: Collection[str], scaled: NDArray) -> NDArray:
        """Return the samples' share of each bin's MC variance; without one, of the yield that its factor scales."""
        variances = np.array(list(self.mc_variances.values()))  # (samples, bins)
        chosen = np.isin(list(self.mc_variances), list(samples)) @ variances
        total = variances.sum(axis=0)
        whole = self._yields.parts[1]
        of_yield = np.divide(scaled, whole, out=np.zeros_like(whole), where=whole != 0)
        return np.divide(chosen, total, out=of_yield, where=total > 0)

    @cached_property
    def _yields(self) -> Yields:
        return Yields(self.model, self.values)


def predicted_mu(workspace: Workspace) -> float:
    """Return the prediction for the workspace's `poi`, which for a signal strength is 1."""
    poi = workspace["measurements"][0]["config"]["poi"]
    return predicted_values(workspace).get(poi, 1.0)
