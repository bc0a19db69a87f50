"""From bins to the workspace."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from analysis.config import Analysis
from analysis.inference.models.edits import with_settings
from analysis.inference.models.spec import Workspace
from analysis.records.bins import FittedBins
from analysis.records.regions import described
from analysis.records.yields import BinnedYields, ChannelYields
from analysis.steps.fits.control_fit import with_fitted_background
from analysis.steps.likelihood.abcd import search_with_estimates
from analysis.steps.likelihood.blinded_estimates import estimates_of_blinded_collisions
from analysis.steps.likelihood.blinding import shown_in_regions
from analysis.steps.likelihood.guarding import fill
from analysis.steps.likelihood.histograms import Histograms
from analysis.steps.likelihood.region_checks import region_warnings, require_background
from analysis.steps.likelihood.search import AnyBins, Filled, Search, with_bins
from analysis.steps.scoring.batches import Channel
from analysis.steps.scoring.datasets import ScoredDatasets


class BuiltHistograms(NamedTuple):
    """The yields in the final bins, and the pyhf workspaces that are made of them.

    Attributes:
        histograms: The yields, and the data as far as they may be shown.
        workspace: The likelihood of the fit.
        all_regions: `workspace` with the validation regions too, and with data in the control regions.
        strengths: `workspace` with a parameter for each of the analysis's strengths, if it has several.
        search: If the analysis has `parameters`, the likelihood for a limit on `mu`.
    """

    histograms: BinnedYields
    workspace: Workspace
    all_regions: Workspace
    strengths: Workspace | None
    search: Workspace | None


def build_histograms(config: Analysis, fitted: FittedBins, events: ScoredDatasets, unblind: bool) -> BuiltHistograms:
    """Fill the bins with all events, and return the yields as far as they may be shown, and the pyhf workspaces.

    Args:
        config: The keys that define the likelihood and the blinding.
        fitted: The bins of every channel.
        events: Simulation with all its variations, and collision data.
        unblind: Whether the data go into the workspace, and are shown in all bins.
    """
    bins = fitted.by_channel()
    search = search_with_estimates(config, list(bins), events)
    histograms = fill(search, bins, events.stream())
    require_background(search, histograms)
    filled = with_bins(histograms, bins)
    filled_in_fit = search.fitted(filled)
    hides_data = search.has_data and not unblind
    measures = bool(config.parameters)
    main = _workspaces(search, filled_in_fit, unblind, measures)
    for_limits = _workspaces(search, filled_in_fit, unblind, measured=False).fitted if measures else None
    strengths = _workspaces(search, filled_in_fit, unblind, measured=True).fitted if config.strengths else None

    yields = BinnedYields(
        method=fitted.method,
        k=fitted.k,
        n_bins=fitted.n_bins,
        n_merged=fitted.n_merged,
        classes=fitted.classes,
        processes=search.processes,
        blind=not unblind,
        from_control_fit=main.from_control_fit,
        pruned=main.pruned,
        scales=search.predicted.tolist(),
        components=search.components(histograms),
        warnings=_warnings(search, histograms, events, hides_data),
        channels=_channel_yields(search, histograms, bins, unblind),
    )
    all_regions = _with_validation(search, filled, main.with_control_data, measures)
    return BuiltHistograms(yields, main.fitted, all_regions, strengths, for_limits)


class _Workspaces(NamedTuple):
    """One model as it is `fitted`, and with all the data that may be shown."""

    fitted: Workspace
    with_control_data: Workspace
    from_control_fit: bool
    pruned: dict[str, dict[str, list[str]]]


def _workspaces(search: Search, filled: Mapping[Channel, Filled], unblind: bool, measured: bool) -> _Workspaces:
    """Return the model of the fitted channels. `measured` means what it does for `Search.workspace_of`."""
    built = search.workspace_of(filled, filled if unblind else (), measured)
    control = [channel for channel in filled if search.region(channel).control]
    if unblind or not (control and search.has_data):
        return _Workspaces(built.workspace, built.workspace, False, built.pruned)

    # A blind analysis still has the data of its control regions.
    with_control_data = search.workspace_of(filled, control, measured).workspace
    if search.config.fit.expected_from != "control_fit":
        return _Workspaces(built.workspace, with_control_data, False, built.pruned)
    fitted = with_fitted_background(with_control_data, [channel.name for channel in control])
    return _Workspaces(fitted, with_control_data, True, built.pruned)


def _warnings(
    search: Search, histograms: Mapping[Channel, Histograms], events: ScoredDatasets, hides_data: bool
) -> list[str]:
    """Return the warnings about scarce simulation, and about what gives away blinded data."""
    warnings = []
    for channel, sums in histograms.items():
        warning = search.scarcity_warning(channel, sums)
        if warning:
            warnings.append(warning)
    if hides_data:
        warnings += estimates_of_blinded_collisions(search, events)
    warnings += region_warnings(search, histograms, blind=hides_data)
    return warnings


def _channel_yields(
    search: Search, histograms: Mapping[Channel, Histograms], bins: Mapping[Channel, AnyBins], unblind: bool
) -> dict[str, ChannelYields]:
    """Return the record of each channel by its name, with the data that may be shown."""
    shown_data = shown_in_regions(search, histograms, unblind)
    records = {}
    for channel, sums in histograms.items():
        rival_signals = {}
        for hypothesis, rival in sums.rivals.items():
            rival_signals[hypothesis] = rival.yields.sum(axis=0).tolist()
        region_fields = described(search.region(channel))
        records[channel.name] = ChannelYields(
            sums.yields.tolist(),
            sums.variances.tolist(),
            shown_data[channel],
            bins[channel].centres.tolist(),
            category=channel.category,
            rival_signals=rival_signals,
            **vars(region_fields),
        )
    return records


def _with_validation(
    search: Search, filled: Mapping[Channel, Filled], workspace: Workspace, measured: bool
) -> Workspace:
    """Return the workspace with the validation regions added. They get Asimov data, which nothing fits.

    The channels of the fit stay exactly as they are.
    """
    validation_names = {channel.name for channel in filled if search.region(channel).validation}
    if not validation_names:
        return workspace

    whole = search.workspace_of(filled, observed=(), measured=measured).workspace
    merged = dict(workspace)
    for section in ("channels", "observations"):
        validation = [entry for entry in whole[section] if entry["name"] in validation_names]
        merged[section] = workspace[section] + validation

    # A free factor may act in validation regions alone.
    settings = _parameter_settings(whole) | _parameter_settings(workspace)
    return with_settings(merged, settings)


def _parameter_settings(workspace: Workspace) -> dict[str, Any]:
    """Return the settings of the workspace's parameters, such as their ranges, by name."""
    measurement = workspace["measurements"][0]
    return {entry["name"]: entry for entry in measurement["config"]["parameters"]}
