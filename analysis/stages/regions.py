"""The yields of all regions before and after a fit to some of them."""

from analysis.inference.spec import Workspace
from analysis.records.regions import RegionFit, RegionYields
from analysis.records.yields import BinnedYields
from analysis.study.control_fit import before_and_after, fitted_parameters, predictions

UNDETERMINED = 1.0  # the error of a normalisation that the data say next to nothing about


def fitted_channels(workspace: Workspace, histograms: BinnedYields) -> tuple[list[str], float | None]:
    """The channels whose data may be fitted, and where the signal strength is held: at 0 while blind.

    Args:
        workspace: That of all regions, from `build_histograms`.
        histograms: What each channel is for, and whether it has data.
    """
    wanted = ("control",) if histograms.blind else ("control", "signal")
    channels = {each["name"]: histograms.channels[each["name"]] for each in workspace["channels"]}
    fitted = [name for name, each in channels.items() if each.kind in wanted and each.data is not None]
    return fitted, 0.0 if histograms.blind else None


def fit_regions(workspace: Workspace, histograms: BinnedYields) -> RegionFit:
    """While blind the background-only fit to the control regions, and else the fit of all but the validation regions.

    Args:
        workspace: That of all regions, from `build_histograms`.
        histograms: What each channel is for, and whether it has data.
    """
    kinds = {each["name"]: histograms.channels[each["name"]].kind for each in workspace["channels"]}
    fitted, mu = fitted_channels(workspace, histograms)
    known = before_and_after(workspace, fitted, mu)
    before, after = (predictions(each, workspace) for each in known)
    channels = {name: RegionYields(kind, before[name], after[name]) for name, kind in kinds.items()}
    parameters = [each for each in fitted_parameters(known[1]) if fitted and each.error > 0]
    warnings = [
        f"The control regions do not determine {each.name!r}, which is {each.value:.3g} ± {each.error:.2g}."
        for each in parameters
        if histograms.blind and each.free and each.error > UNDETERMINED
    ]
    return RegionFit(fitted, histograms.blind, parameters, channels, warnings)
