"""A fit to some regions, and what it predicts in all of them."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from analysis.inference.models.edits import held_as_if_blind
from analysis.inference.models.spec import Workspace, process_of
from analysis.inference.results.propagation import Propagation
from analysis.records.regions import FittedParameter, Prediction

FACTOR_OF_ONE_BIN = re.compile(r"_bin\d+$")  # how the names from `per_bin`, `transfer` and `abcd` end


def before_and_after(workspace: Workspace, fitted: Sequence[str], blind: bool) -> tuple[Propagation, Propagation]:
    """Return what is known of the parameters before the fit, and what is known after it.

    Before it there is no signal, or if the workspace lists its parameters of interest, they are as predicted.

    Args:
        workspace: A pyhf workspace.
        fitted: The channels whose data are fitted; there may be none.
        blind: Whether the fit holds the parameters of interest where they are before it.
    """
    held, mu = held_as_if_blind(workspace)
    before = Propagation.before_fit(workspace).with_mu(mu)
    if not fitted:
        return before, before
    if blind:
        return before, before.after_fit(held, fitted, mu)
    return before, before.after_fit(workspace, fitted)


def predictions(known: Propagation, workspace: Workspace) -> dict[str, Prediction]:
    """Return the yields in the bins of each channel, given what `before_and_after` knows of this workspace."""
    processes_in = {}
    all_processes = set()
    for channel in workspace["channels"]:
        processes = [process_of(sample["name"]) for sample in channel["samples"]]
        processes_in[channel["name"]] = processes
        all_processes.update(processes)

    all_bins = np.arange(len(known.model.counts))
    total, errors = known.total(all_processes, all_bins)
    yields = {}
    for process in all_processes:
        yields[process], _ = known.total([process], all_bins)

    by_channel = {}
    for name, place in known.model.channels.items():
        samples = {process: yields[process][place].tolist() for process in processes_in[name]}
        by_channel[name] = Prediction(samples, total[place].tolist(), errors[place].tolist())
    return by_channel


def fitted_parameters(known: Propagation) -> list[FittedParameter]:
    """Return all parameters but the factors of single bins. A free one that the fit has not reached has no error."""
    model = known.model
    errors = np.sqrt(known.covariance.diagonal())
    parameters = []
    for name, value, error, width in zip(model.names, known.values, errors, model.parameters.width, strict=True):
        is_free = bool(width == 0)  # it has no constraint
        parameters.append(FittedParameter(name, float(value), float(error), is_free))
    return parameters


def pulls(before: Propagation, after: Propagation) -> list[FittedParameter]:
    """Return the parameters that a fit has moved or measured: the free ones, and then the others by falling pull.

    A constrained one is in units of its uncertainty before the fit, from its nominal value. The constrained factors
    of single bins are left out, and the free ones come last.
    """
    model = after.model
    is_reached = (after.values != before.values) | (after.covariance.diagonal() != before.covariance.diagonal())
    free: list[FittedParameter] = []
    constrained = []
    of_single_bins: list[FittedParameter] = []
    for index, parameter in enumerate(fitted_parameters(after)):
        if not (is_reached[index] and parameter.error):
            continue
        if parameter.free:
            is_of_one_bin = model.per_bin[index] or FACTOR_OF_ONE_BIN.search(parameter.name)
            (of_single_bins if is_of_one_bin else free).append(parameter)
        elif not model.per_bin[index]:
            width = float(model.parameters.width[index])
            pull = (parameter.value - float(model.parameters.centre[index])) / width
            constrained.append(replace(parameter, value=pull, error=parameter.error / width))
    constrained.sort(key=lambda parameter: -abs(parameter.value))
    return free + constrained + of_single_bins


def with_fitted_background(workspace: Workspace, control: Sequence[str]) -> Workspace:
    """Return the workspace with, outside the control regions, the background that a fit to them predicts as data.

    A background-only fit of the whole then stays where that one ended, and so all expected results start from it.

    Args:
        workspace: Has the collision data in the control regions.
        control: The channels of those regions.
    """
    _, after = before_and_after(workspace, control, blind=True)
    predicted = predictions(after, workspace)
    observations = []
    for observation in workspace["observations"]:
        if observation["name"] in control:
            observations.append(observation)
        else:
            background = np.clip(predicted[observation["name"]].total, 0, None)
            observations.append(observation | {"data": background.tolist()})
    return workspace | {"observations": observations}
