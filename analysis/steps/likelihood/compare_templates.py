"""The templates that the shape uncertainties change most, as the events give them and as the fit takes them."""

import heapq
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from analysis.config import Analysis
from analysis.inference.models.templates import ChannelTemplates
from analysis.inference.models.variations import fit_variations
from analysis.records.bins import ChannelBins, FittedBins
from analysis.records.checks import Template, TemplatesRecord
from analysis.steps.likelihood.guarding import fill
from analysis.steps.likelihood.search import Filled, Search
from analysis.steps.scoring.datasets import ScoredDatasets

TEMPLATES = 48
"""How many templates the parameters share by default. Each has one at least, and at most `MOST_PER_PARAMETER`."""
MOST_PER_PARAMETER = 4


class _Effect(NamedTuple):
    """What one parameter does to one process in a channel. `up` and `down` are the templates as the fit takes them."""

    parameter: str
    process: int
    size: float  # the squared changes in units of the data's error, summed over the bins and both directions
    up: np.ndarray
    down: np.ndarray


class _Ranked(NamedTuple):
    """A template that sorts by the size of its effect."""

    size: float
    number: int  # decides between equal sizes
    template: Template


class _Largest(NamedTuple):
    """The largest effects of one parameter so far. Both lists are heaps, so they start with their smallest."""

    backgrounds: list[_Ranked]
    signals: list[_Ranked]

    def templates(self) -> list[Template]:
        """Return the templates of the largest effect on a background and on a signal, and then all others."""
        backgrounds = sorted(self.backgrounds, reverse=True)
        signals = sorted(self.signals, reverse=True)
        in_order = backgrounds[:1] + signals[:1] + backgrounds[1:] + signals[1:]
        return [ranked.template for ranked in in_order]


def compare_templates(config: Analysis, fitted: FittedBins, events: ScoredDatasets) -> TemplatesRecord:
    """Return for each shape parameter its largest effects on backgrounds, and if there is room its largest on a signal.

    Args:
        config: The keys that define the likelihood, and how many templates to keep.
        fitted: The bins.
        events: The simulation with all its variations.
    """
    bins = fitted.by_channel()
    search = Search(config, list(bins))
    n_wanted = _templates_per_parameter(search)
    histograms = fill(search, bins, events.stream())
    components = search.components(histograms)

    n_effects = 0
    largest: dict[str, _Largest] = {}
    for channel, sums in histograms.items():
        channel_bins = fitted.channels[channel.name]
        if channel_bins.kind == "validation":
            continue
        templates = search.templates(channel, Filled(sums, bins[channel]), unblind=False, components=components)
        for effect in _effects(search, templates):
            n_effects += 1
            heaps = largest.setdefault(effect.parameter, _Largest([], []))
            heap = heaps.signals if search.is_signal[effect.process] else heaps.backgrounds
            if n_wanted and (len(heap) < n_wanted or effect.size > heap[0].size):
                template = _template(effect, templates, search.processes[effect.process], channel_bins)
                heapq.heappush(heap, _Ranked(effect.size, n_effects, template))
                if len(heap) > n_wanted:
                    heapq.heappop(heap)

    kept = []
    for heaps in largest.values():
        kept += heaps.templates()[:n_wanted]
    return TemplatesRecord(n_effects, kept)


def _templates_per_parameter(search: Search) -> int:
    if search.config.plots.templates is not None:
        return search.config.plots.templates
    n_parameters = max(len(search.nuisances.shapes), 1)
    return int(np.clip(TEMPLATES // n_parameters, 1, MOST_PER_PARAMETER))


def _effects(search: Search, channel: ChannelTemplates) -> Iterator[_Effect]:
    """Yield the effect of each parameter on each process that it changes in this channel."""
    nominal = channel.yields  # processes x bins
    variance = (nominal + channel.variances)[~search.is_signal].sum(axis=0)  # the background's: Poisson and MC
    precision = np.divide(1, variance, out=np.zeros(len(variance)), where=variance > 0)
    variations = fit_variations(channel, search.is_signal, search.config.fit.smooth_shapes)
    for parameter, (down, up) in variations.items():
        sizes = ((up - nominal) ** 2 + (down - nominal) ** 2) @ precision
        raw = channel.shapes[parameter]
        is_changed = (raw.up != nominal) | (raw.down != nominal)
        for process in np.flatnonzero(is_changed.any(axis=1)).tolist():
            yield _Effect(parameter, process, float(sizes[process]), up[process], down[process])


def _template(effect: _Effect, channel: ChannelTemplates, process_name: str, bins: ChannelBins) -> Template:
    """Return the record of an effect, with the raw templates beside those of the fit."""
    raw = channel.shapes[effect.parameter]
    row = effect.process
    noise = np.sqrt((raw.up_noise[row] + raw.down_noise[row]) / 2)
    return Template(
        parameter=effect.parameter,
        channel=channel.name,
        process=process_name,
        edges=bins.edges,
        nominal=channel.yields[row].tolist(),
        raw_up=raw.up[row].tolist(),
        raw_down=raw.down[row].tolist(),
        noise=noise.tolist(),
        up=effect.up.tolist(),
        down=effect.down.tolist(),
        label=bins.label,
    )
