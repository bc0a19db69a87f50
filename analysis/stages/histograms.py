"""From bins to the workspace."""

from analysis.config import Analysis
from analysis.inference.spec import Workspace
from analysis.records.bins import FittedBins
from analysis.records.yields import BinnedYields, ChannelYields
from analysis.stages.scored import ScoredDatasets
from analysis.study.clustering import fill
from analysis.study.model import Filled, Search


def build_histograms(
    config: Analysis, fitted: FittedBins, events: ScoredDatasets, unblind: bool
) -> tuple[BinnedYields, Workspace]:
    """Fill the bins with all events. Gives the yields as far as they may be shown, and the pyhf workspace.

    Args:
        config: The keys that define the likelihood and the blinding.
        fitted: The bins.
        events: Simulation with all its variations, and collision data.
        unblind: Whether the data go into the workspace, and are shown in all bins.
    """
    bins = fitted.by_channel()
    model = Search(config, list(bins))
    histograms = fill(model, bins, events.stream())
    built = model.workspace({c: Filled(histograms[c], bins[c]) for c in bins}, unblind)
    shown = model.shown_data(list(histograms.values()), unblind)
    yields = BinnedYields(
        fitted.method,
        fitted.k,
        fitted.n_bins,
        fitted.n_merged,
        fitted.classes,
        model.processes,
        blind=not unblind,
        added_yield=built.added_yield,
        pruned=built.pruned,
        warnings=[text for channel, sums in histograms.items() if (text := model.scarcity_warning(channel, sums))],
        channels={
            channel.name: ChannelYields(
                sums.yields.tolist(), sums.variances.tolist(), data, bins[channel].centres.tolist()
            )
            for (channel, sums), data in zip(histograms.items(), shown, strict=True)
        },
    )
    return yields, built.workspace
