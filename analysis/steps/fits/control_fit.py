"""A fit to some regions, and what it predicts in all of them."""

from collections.abc import Sequence

import numpy as np

from analysis.inference.models.spec import Workspace, process_of
from analysis.inference.results.propagation import Propagation
from analysis.records.regions import FittedParameter, Prediction


def before_and_after(workspace: Workspace, fitted: Sequence[str], mu: float | None) -> tuple[Propagation, Propagation]:
    """What is known of the parameters without a signal before the fit, and after it.

    Args:
        workspace: A pyhf workspace.
        fitted: The channels whose data are fitted; there may be none.
        mu: Holds the signal strength, as 0 does for a background-only fit.
    """
    before = Propagation.before_fit(workspace).with_mu(0.0)
    return before, before.after_fit(workspace, fitted, mu) if fitted else before


def predictions(known: Propagation, workspace: Workspace) -> dict[str, Prediction]:
    """The yields in the bins of each channel.

    Args:
        known: From `before_and_after`.
        workspace: The one that it is of.
    """
    samples = {}
    for entry in workspace["channels"]:
        samples[entry["name"]] = [process_of(sample["name"]) for sample in entry["samples"]]
    every, bins = {name for names in samples.values() for name in names}, np.arange(len(known.model.counts))
    yields, (total, errors) = {name: known.total([name], bins)[0] for name in every}, known.total(every, bins)
    return {
        channel: Prediction(
            {name: yields[name][own].tolist() for name in samples[channel]}, total[own].tolist(), errors[own].tolist()
        )
        for channel, own in known.model.channels.items()
    }


def fitted_parameters(known: Propagation) -> list[FittedParameter]:
    """All but the factors of single bins. A free one that the fit has not reached has no error.

    Args:
        known: From `before_and_after`.
    """
    model, errors = known.model, np.sqrt(known.covariance.diagonal())
    return [
        FittedParameter(name, float(value), float(error), bool(width == 0))
        for name, value, error, width in zip(model.names, known.values, errors, model.parameters.width, strict=True)
    ]


def with_fitted_background(workspace: Workspace, control: Sequence[str]) -> Workspace:
    """Outside the control regions, the data become the background that a fit to those regions predicts.

    A background-only fit of the whole then stays where that one ended, and so all expected results start from it.

    Args:
        workspace: With the collision data in the control regions.
        control: Their channels.
    """
    known = before_and_after(workspace, control, mu=0.0)[1]
    predicted = {name: np.clip(each.total, 0, None).tolist() for name, each in predictions(known, workspace).items()}
    observations = [
        each if each["name"] in control else each | {"data": predicted[each["name"]]}
        for each in workspace["observations"]
    ]
    return workspace | {"observations": observations}
