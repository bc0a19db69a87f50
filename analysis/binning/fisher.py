"""Bins that keep as much information on the signal strength as k bins can."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from analysis.binning.base import Binning, Indices, Partition, Variations
from analysis.binning.rules import Discriminant
from analysis.binning.sample import Sample


class FisherBinning(Binning):
    def __init__(
        self,
        k: int = 25,
        *,
        signal: Indices = 0,
        signal_scores: Indices | None = None,
        norm_uncertainty: ArrayLike | None = None,
        shared_uncertainty: ArrayLike | None = None,
        mc_statistics: bool = True,
        random_state: int | None = 0,
    ) -> None:
        super().__init__(k, signal=signal, signal_scores=signal_scores, random_state=random_state)
        self.norm_uncertainty = norm_uncertainty
        self.shared_uncertainty = shared_uncertainty
        self.mc_statistics = mc_statistics

    def _partitions(self, ks: list[int], sample: Sample, variations: Variations) -> Iterator[Partition]:
        is_signal = self._signal_columns(sample)
        yields = np.abs(sample.background_weight) @ sample.scores + 1e-12
        rule = Discriminant(np.eye(len(is_signal)), is_signal * 1.0, yields, np.empty(0))
        values = rule.values(sample.scores)
        for k in ks:
            cut = replace(rule, edges=np.unique(np.quantile(values, 1 - np.linspace(0, 1, k + 1)[1:-1] ** 3)))
            yield Partition(cut, np.searchsorted(cut.edges, values, side="right"))
