"""The yields of all regions before and after a fit to some of them."""

from typing import NamedTuple

from analysis.inference.engine.ranges import describe_bindings
from analysis.inference.models.spec import Workspace
from analysis.inference.results.propagation import Propagation
from analysis.records.regions import FittedParameter, RegionFit, RegionYields
from analysis.records.yields import BinnedYields
from analysis.steps.fits.control_fit import before_and_after, fitted_parameters, predictions

UNDETERMINED = 1.0  # the error of a normalisation that the data say next to nothing about; above 1, relative to it


class AllowedFit(NamedTuple):
    """The fit to those `channels` whose data blinding allows to be fitted.

    In a search, `before` has no signal. If no channel could be fitted, `after` is the same, without `parameters`.
    """

    channels: list[str]
    before: Propagation
    after: Propagation
    parameters: list[FittedParameter]
    warnings: list[str]


def allowed_fit(workspace: Workspace, histograms: BinnedYields) -> AllowedFit:
    """Return the fit to all but the validation regions, or while blind the background-only fit to the control regions.

    Args:
        workspace: The workspace of all regions, from `build_histograms`.
        histograms: Says what each channel is for, and whether it has data.
    """
    allowed_kinds = ("control",) if histograms.blind else ("control", "signal")
    fitted = []
    for name in _channel_names(workspace):
        channel = histograms.channels[name]
        if channel.kind in allowed_kinds and channel.data is not None:
            fitted.append(name)

    before, after = before_and_after(workspace, fitted, histograms.blind)
    parameters = []
    if fitted:
        parameters = [parameter for parameter in fitted_parameters(after) if parameter.error > 0]

    warnings = describe_bindings(after.bindings)
    for parameter in parameters:
        if histograms.blind and _is_undetermined(parameter):
            measured = f"{parameter.value:.3g} ± {parameter.error:.2g}"
            warnings.append(f"The control regions do not determine {parameter.name!r}, which is {measured}.")
    return AllowedFit(fitted, before, after, parameters, warnings)


def fit_regions(workspace: Workspace, histograms: BinnedYields) -> RegionFit:
    """Return the yields in the bins of all regions, before and after the `allowed_fit` with the same arguments."""
    fit = allowed_fit(workspace, histograms)
    before = predictions(fit.before, workspace)
    after = predictions(fit.after, workspace)
    channels = {}
    for name in _channel_names(workspace):
        kind = histograms.channels[name].kind
        channels[name] = RegionYields(kind, before[name], after[name])
    return RegionFit(fit.channels, histograms.blind, fit.parameters, channels, fit.warnings)


def _channel_names(workspace: Workspace) -> list[str]:
    return [channel["name"] for channel in workspace["channels"]]


def _is_undetermined(parameter: FittedParameter) -> bool:
    scale = max(abs(parameter.value), 1.0)
    return parameter.free and parameter.error > UNDETERMINED * scale
