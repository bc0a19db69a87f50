"""`combine_workspaces` against pyhf's own join, and against closed forms."""

import copy
import json

import numpy as np
import pyhf
import pytest

from analysis.errors import AnalysisError
from analysis.inference import combine_workspaces, fit_parameters, uncertainty_breakdown, upper_limit
from analysis.inference.models.spec import read_spec
from tests.inference.models import (
    counting,
    modifier,
    random_workspace,
    sample,
    search_workspace,
    signal,
    workspace_of,
)

RATE = modifier("normsys", "rate", {"lo": 0.9, "hi": 1.1})
LUMI = {"name": "lumi", "inits": [1.0], "bounds": [[0.5, 1.5]], "auxdata": [1.0], "sigmas": [0.02]}


def settings_of(workspace):
    return {entry["name"]: entry for entry in workspace["measurements"][0]["config"]["parameters"]}


def plain_random_workspace(seed):
    workspace = json.loads(json.dumps(random_workspace(seed)))
    del workspace["measurements"][0]["config"]["parameters"][2:]
    return pyhf.Workspace(workspace)


def renamed_by_pyhf(workspace, analysis):
    per_bin = [name for name, kind in workspace.modifiers if kind in ("staterror", "shapesys")]
    return workspace.rename(
        channels={name: f"{analysis}_{name}" for name in workspace.channels},
        modifiers={name: f"{name}_{analysis}" for name in per_bin},
    )


@pytest.mark.parametrize("seed", range(4))
def test_a_join_of_plain_workspaces_has_the_likelihood_of_pyhfs_join(seed):
    first, second = plain_random_workspace(seed), plain_random_workspace(seed + 50)
    if ("per_bin", "shapefactor") in second.modifiers:  # the two may differ in their numbers of bins
        second = second.rename(modifiers={"per_bin": "other_per_bin"})
    before = copy.deepcopy([first, second])
    ours = pyhf.Workspace(combine_workspaces({"x": first, "y": second}))  # this checks pyhf's schema too
    theirs = pyhf.Workspace.combine(renamed_by_pyhf(first, "x"), renamed_by_pyhf(second, "y"), join="outer")
    assert [first, second] == before

    model, reference = ours.model(), theirs.model()
    assert model.config.par_names == reference.config.par_names
    point = model.config.suggested_init() + np.random.default_rng(seed).uniform(0, 0.1, model.config.npars)
    assert model.logpdf(point, ours.data(model)) == pytest.approx(reference.logpdf(point, theirs.data(reference)))


def test_two_of_our_workspaces_keep_their_mc_statistics_apart():
    first, second = search_workspace(4, shapes=1, seed=1), search_workspace(3, shapes=1, seed=2)
    settings_of(second)["mu"]["bounds"] = [[0, 1e4]]
    combined = combine_workspaces(first, second)
    assert {"mu", "norm_QCD"} <= combined.joined.keys() and combined.joined["mu"] == ["a1", "a2"]
    assert not [name for name in combined.joined if "stat" in name]
    assert {"mc_statistics_signal_a1", "mc_statistics_signal_a2"} <= read_spec(combined).kinds.keys()
    assert settings_of(combined)["mu"]["bounds"] == [[0, 1e4]]
    assert pyhf.Workspace(combined).channels == ["a1_all", "a2_all"]


def test_the_signals_mc_errors_count_as_mc_statistics_in_the_breakdown():
    error = modifier("normsys", "mc_statistics_signal", {"lo": 0.9, "hi": 1.1})
    part = workspace_of({"SR": ([signal([900], error), sample("b", [100])], [1000])})
    breakdown = uncertainty_breakdown(combine_workspaces([part, part]))
    assert breakdown.mc_statistics.up == pytest.approx(breakdown.systematics.up) and not breakdown.groups


def test_a_shared_uncertainty_does_not_average_out():
    """With s = 1000 and b = 1e6, mu has the error 1 from the counts, and 1 from 0.1% on the background."""
    rate = modifier("normsys", "rate", {"lo": 0.999, "hi": 1.001})
    part = counting([1000], [1e6], [1e6], rate)
    other = counting([1000], [1e6], [1e6], rate | {"name": "other"})
    assert fit_parameters(combine_workspaces(part, part)).errors["mu"] == pytest.approx((1 / 2 + 1) ** 0.5, rel=2e-3)
    assert fit_parameters(combine_workspaces(part, other)).errors["mu"] == pytest.approx(1, rel=2e-3)


def with_strength_called(name, workspace):
    return json.loads(json.dumps(workspace).replace('"mu"', f'"{name}"'))


def test_signal_strengths_become_one_whatever_their_names():
    part = counting([10], [50], [55], RATE)
    combined = combine_workspaces(with_strength_called("r", part), with_strength_called("mu_SIG", part))
    assert combined.joined == {"mu": ["a1", "a2"], "rate": ["a1", "a2"]}
    doubled = counting([20], [100], [110], RATE)
    limits = [upper_limit(workspace, calculator="asymptotic").observed for workspace in (combined, doubled)]
    assert limits[0] == pytest.approx(limits[1], rel=1e-3)


def test_a_control_region_without_a_signal_measures_a_free_factor():
    factor = modifier("normfactor", "top")
    search = counting([10], [50], [110], factor, parameters=[{"name": "top", "bounds": [[0.5, 1.5]]}])
    control = workspace_of({"CR": ([sample("background", [500], factor)], [1000])}, [{"name": "mu", "fixed": True}])
    combined = combine_workspaces(control, search)
    assert settings_of(combined)["top"]["bounds"] == [[0, 10]]
    assert fit_parameters(combined).values == pytest.approx({"top": 2, "mu": 1}, rel=1e-3)
    with pytest.raises(AnalysisError, match="none of the workspaces has a signal"):
        combine_workspaces(control, control)


def test_a_setting_that_one_workspace_does_not_use_stays_out_of_the_other():
    unused = counting([10], [50], [55], parameters=[{"name": "rate", "inits": [1.0], "fixed": True}])
    assert "rate" not in settings_of(combine_workspaces(unused, counting([10], [50], [55], RATE)))


@pytest.mark.parametrize(
    ("kind", "settings", "words"),
    [
        ("normfactor", [], "a rate or a shape at 0 ± 1 in 'a1', but free in 'a2'"),
        ("normsys", [{"name": "lumi", "fixed": True}], "but held at 0 in 'a2'"),
        ("normsys", [{"name": "lumi", "auxdata": [0.5]}], "but a rate or a shape at 0.5 ± 1 in 'a2'"),
        ("lumi", [LUMI], "but a lumi modifier of 1 ± 0.02 in 'a2'"),
    ],
)
def test_constraints_that_differ_are_refused(kind, settings, words):
    first = counting([10], [50], [55], RATE | {"name": "lumi"})
    data = RATE["data"] if kind == "normsys" else None
    second = counting([10], [50], [55], modifier(kind, "lumi", data), parameters=settings)
    with pytest.raises(AnalysisError, match=f"'lumi' cannot be one parameter: it is .*{words}; give them"):
        combine_workspaces(first, second)


def test_bad_input_names_the_analysis():
    part = counting([10], [50], [55])
    with pytest.raises(AnalysisError, match="in 'old': the workspace: 'observations' is missing"):
        combine_workspaces({"new": part, "old": {"version": "1.0.0"}})
    with pytest.raises(AnalysisError, match="no workspace to combine"):
        combine_workspaces([])
    has_other_mu = counting([10], [50], [55], modifier("normfactor", "other"))
    has_other_mu = json.loads(json.dumps(with_strength_called("r", has_other_mu)).replace("other", "mu"))
    with pytest.raises(AnalysisError, match="whose signal strength becomes 'mu'"):
        combine_workspaces(part, has_other_mu)
