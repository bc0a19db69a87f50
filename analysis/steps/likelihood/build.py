"""From bins to the workspace."""

from collections.abc import Mapping
from typing import NamedTuple

from analysis.config import Analysis
from analysis.inference.models.edits import with_settings
from analysis.inference.models.spec import Workspace
from analysis.records.bins import FittedBins
from analysis.records.regions import described
from analysis.records.yields import BinnedYields, ChannelYields
from analysis.steps.fits.control_fit import with_fitted_background
from analysis.steps.likelihood.blinded_estimates import estimates_of_blinded_collisions
from analysis.steps.likelihood.blinding import shown_in_regions
from analysis.steps.likelihood.guarding import fill
from analysis.steps.likelihood.region_checks import region_warnings, require_background
from analysis.steps.likelihood.search import Filled, Search
from analysis.steps.scoring.batches import Channel
from analysis.steps.scoring.datasets import ScoredDatasets


class BuiltHistograms(NamedTuple):
    """`all_regions` is `workspace` with the validation regions too, and with data in the control regions.

    `strengths` is `workspace` with a parameter for each of the analysis's strengths, if it has several.
    """

    histograms: BinnedYields
    workspace: Workspace
    all_regions: Workspace
    strengths: Workspace | None


def build_histograms(config: Analysis, fitted: FittedBins, events: ScoredDatasets, unblind: bool) -> BuiltHistograms:
    """Fill the bins with all events. Gives the yields as far as they may be shown, and the pyhf workspaces.

    Args:
        config: The keys that define the likelihood and the blinding.
        fitted: The bins.
        events: Simulation with all its variations, and collision data.
        unblind: Whether the data go into the workspace, and are shown in all bins.
    """
    bins = fitted.by_channel()
    search = Search(config, list(bins))
    histograms = fill(search, bins, events.stream())
    require_background(search, histograms)
    filled = {channel: Filled(histograms[channel], each) for channel, each in bins.items()}
    built, shown = search.workspace(filled, unblind), shown_in_regions(search, histograms, unblind)
    control = [channel for channel in bins if search.region(channel).control and search.has_data and not unblind]
    observed = search.workspace_of(search.fitted(filled), control).workspace if control else built.workspace
    from_control_fit = bool(control) and config.fit.expected_from == "control_fit"
    warnings = [text for channel, sums in histograms.items() if (text := search.scarcity_warning(channel, sums))]
    if search.has_data and not unblind:
        warnings += estimates_of_blinded_collisions(search, events)
    yields = BinnedYields(
        fitted.method,
        fitted.k,
        fitted.n_bins,
        fitted.n_merged,
        fitted.classes,
        search.processes,
        blind=not unblind,
        from_control_fit=from_control_fit,
        pruned=built.pruned,
        components=search.components(histograms),
        warnings=[*warnings, *region_warnings(search, histograms, blind=search.has_data and not unblind)],
        channels={
            channel.name: ChannelYields(
                sums.yields.tolist(),
                sums.variances.tolist(),
                shown[channel],
                bins[channel].centres.tolist(),
                category=channel.category,
                rival_signals={name: rival.yields.sum(axis=0).tolist() for name, rival in sums.rivals.items()},
                **vars(described(search.region(channel))),
            )
            for channel, sums in histograms.items()
        },
    )
    workspace = (
        with_fitted_background(observed, [each.name for each in control]) if from_control_fit else built.workspace
    )
    strengths = None
    if config.strengths:
        separate = search.workspace_of(search.fitted(filled), observed=(), separately=True).workspace
        strengths = separate | {"observations": workspace["observations"]}
    return BuiltHistograms(yields, workspace, _with_validation(search, filled, observed), strengths)


def _with_validation(search: Search, filled: Mapping[Channel, Filled], workspace: Workspace) -> Workspace:
    """The channels of the fit stay exactly as they are. The validation regions get Asimov data, which nothing fits."""
    validation = {channel.name for channel in filled if search.region(channel).validation}
    if not validation:
        return workspace
    whole = search.workspace_of(filled, observed=()).workspace
    merged = dict(workspace)
    for section in ("channels", "observations"):
        merged[section] = workspace[section] + [entry for entry in whole[section] if entry["name"] in validation]
    # A free factor may act in validation regions alone.
    settings = {entry["name"]: entry for entry in whole["measurements"][0]["config"]["parameters"]}
    settings |= {entry["name"]: entry for entry in workspace["measurements"][0]["config"]["parameters"]}
    return with_settings(merged, settings)
