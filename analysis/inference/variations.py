"""From varied histograms to the templates of a shape uncertainty."""

import numpy as np
from numpy.typing import NDArray

from analysis.inference.templates import ChannelTemplates
from analysis.smoothing import Smoother

# A signed total that is less than this part of the clipped one is mostly noise, and no measure for a change.
LEAST_NET_SHARE = 0.5


def fit_variations(channel: ChannelTemplates, is_signal: NDArray, smooth: bool) -> dict[str, tuple[NDArray, NDArray]]:
    """Each shape's yields at -1 and +1 sigma. They are never negative, and change each total as the events do."""
    if not channel.shapes:
        return {}
    shapes = channel.shapes.values()
    changes = np.array([[shape.down for shape in shapes], [shape.up for shape in shapes]]) - channel.yields
    cleaned = changes
    if smooth:
        noise = np.array([shape.down_noise + shape.up_noise for shape in shapes])
        cleaned = np.where(noise.any(axis=2, keepdims=True), _smoothed(channel, is_signal, changes, noise), changes)
    down, up = _with_totals(cleaned, changes.sum(axis=3), channel.yields)
    return dict(zip(channel.shapes, zip(down, up, strict=True), strict=True))


def _smoothed(channel: ChannelTemplates, is_signal: NDArray, changes: NDArray, noise: NDArray) -> NDArray:
    """Both sides measure the part that changes its sign, and the part that they share is mostly noise."""
    smoother, (down, up) = Smoother(channel.yields, channel.variances, channel.positions, is_signal), changes
    odd, even = smoother((up - down) / 2, noise / 4), smoother((up + down) / 2, noise / 4)
    return np.where(changes.any(axis=3, keepdims=True), [even - odd, even + odd], 0.0)


def _with_totals(changes: NDArray, total_changes: NDArray, nominal: NDArray) -> NDArray:
    """The varied yields, each process scaled to change by the same fraction as its signed sum, however it is binned."""
    yields = np.maximum(nominal, 0.0)
    clipped, net = yields.sum(axis=1), nominal.sum(axis=1)
    inflation = np.divide(clipped, net, out=np.ones(len(net)), where=net > LEAST_NET_SHARE * clipped)
    wanted = np.maximum(clipped + inflation * total_changes, 0.0)
    varied = np.maximum(nominal + changes, 0.0)
    varied = np.where(varied.any(axis=-1, keepdims=True), varied, yields)
    totals = varied.sum(axis=-1)
    return varied * np.divide(wanted, totals, out=np.zeros_like(totals), where=totals > 0)[..., None]
