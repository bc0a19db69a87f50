"""The samples of a workspace as columns of a datacard, all of whose histograms are positive.

Combine sets a process's negative bins to zero. So a sample that is negative somewhere, or that a variation makes
negative, is written as the difference of two columns: the sample plus an offset, and the offset. Both have the
sample's factors, and the subtracted one has a fixed factor of -1 too.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from analysis.inference.models.spec import SampleSpec

REACH = 3.0  # in standard deviations: so far the variations can go before a bin of a column turns negative
TOLERATED_LOSS = 0.01  # of a positive process's total, what Combine may cut off out there
# Combine takes any change of a column's total as log-normal, which is linear only while it is a small part.
LEAST_TOTAL_OVER_CHANGE = 50.0


@dataclass(frozen=True, eq=False)
class Column:
    """One process of a datacard in one channel.

    Attributes:
        sample: The sample of the workspace, whose factors the column has.
        is_subtracted: Whether the column counts negatively.
        nominal: Its histogram.
        variance: The MC variance of each bin.
        shapes: By uncertainty, its histograms at -1 and +1 sigma, of shape (2, bins), without any factor.
    """

    sample: SampleSpec
    is_subtracted: bool
    nominal: NDArray
    variance: NDArray
    shapes: dict[str, NDArray]

    def templates(self, name: str) -> NDArray:
        """Return the histograms at -1 and +1 sigma of an uncertainty, each with its change of rate."""
        factors = np.array(self.sample.factors.get(name, (1.0, 1.0)))
        return factors[:, None] * self.shapes.get(name, self.nominal)

    def depends_on(self, name: str) -> bool:
        """Return whether a parameter changes this column."""
        return name in self.shapes or name in self.sample.factors


def columns_of(sample: SampleSpec) -> list[Column]:
    """Return the one or two columns whose signed sum is the sample, at all values of the parameters."""
    is_negative = bool(sample.nominal.sum() < 0)
    sign = -1.0 if is_negative else 1.0
    nominal = sign * sample.nominal
    templates = sign * sample.variations()
    offset = _offset(nominal, templates, sample.variance)
    shapes = dict(zip(sample.shapes, templates + offset, strict=True))
    columns = [Column(sample, is_negative, nominal + offset, sample.variance, shapes)]
    if offset.any():
        columns.append(Column(sample, not is_negative, offset, np.zeros_like(offset), {}))
    return [column for column in columns if column.nominal.any()]


def _offset(nominal: NDArray, templates: NDArray, variance: NDArray) -> NDArray:
    """What must be added to a sample to keep it positive; zero if it needs nothing."""
    changes = templates - nominal  # (shapes, 2, bins)
    largest_changes = np.abs(changes).max(axis=1)
    reach = REACH * np.linalg.norm(largest_changes, axis=0)
    if not (nominal.any() or reach.any()):
        return np.sqrt(variance)  # Combine skips a column without a yield, and would lose its MC error
    offset = np.maximum(reach - nominal, 0.0)

    least_total = LEAST_TOTAL_OVER_CHANGE * np.abs(changes.sum(axis=2)).max(initial=0.0)
    missing = least_total - (nominal + offset).sum()
    if missing > 0:
        return offset + missing * reach / reach.sum()
    is_positive = nominal.min() >= 0 and templates.min(initial=0.0) >= 0
    if is_positive and offset.sum() < TOLERATED_LOSS * nominal.sum():
        return np.zeros_like(nominal)
    return offset
