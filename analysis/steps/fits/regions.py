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
    """`before` has no signal. If no `channels` could be fitted, `after` is the same, and there are no `parameters`."""

    channels: list[str]
    before: Propagation
    after: Propagation
    parameters: list[FittedParameter]
    warnings: list[str]


def allowed_fit(workspace: Workspace, histograms: BinnedYields) -> AllowedFit:
    """While blind the background-only fit to the control regions, and else the fit of all but the validation regions.

    Args:
        workspace: That of all regions, from `build_histograms`.
        histograms: What each channel is for, and whether it has data.
    """
    wanted = ("control",) if histograms.blind else ("control", "signal")
    channels = {each["name"]: histograms.channels[each["name"]] for each in workspace["channels"]}
    fitted = [name for name, each in channels.items() if each.kind in wanted and each.data is not None]
    before, after = before_and_after(workspace, fitted, 0.0 if histograms.blind else None)
    parameters = [each for each in fitted_parameters(after) if fitted and each.error > 0]
    warnings = describe_bindings(after.bindings)
    for parameter in parameters:
        is_undetermined = parameter.free and parameter.error > UNDETERMINED * max(abs(parameter.value), 1.0)
        if histograms.blind and is_undetermined:
            measured = f"{parameter.value:.3g} ± {parameter.error:.2g}"
            warnings.append(f"The control regions do not determine {parameter.name!r}, which is {measured}.")
    return AllowedFit(fitted, before, after, parameters, warnings)


def fit_regions(workspace: Workspace, histograms: BinnedYields) -> RegionFit:
    """The yields in the bins of all regions, before and after the `allowed_fit`.

    Args:
        workspace: That of all regions, from `build_histograms`.
        histograms: What each channel is for, and whether it has data.
    """
    fit, names = allowed_fit(workspace, histograms), [each["name"] for each in workspace["channels"]]
    before, after = predictions(fit.before, workspace), predictions(fit.after, workspace)
    channels = {name: RegionYields(histograms.channels[name].kind, before[name], after[name]) for name in names}
    return RegionFit(fit.channels, histograms.blind, fit.parameters, channels, fit.warnings)
