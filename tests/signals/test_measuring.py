"""MeasureParameters, and the choice of a parameter in the other fits."""

import json

import numpy as np
import pytest

from analysis.errors import AnalysisError
from analysis.inference import ChannelTemplates, Parameter, Rate, build_workspace, upper_limit
from analysis.records import BinnedYields, MeasurementRecord
from analysis.steps.fits.fit import FitInput, compute_impacts, compute_limit
from analysis.steps.fits.measurement import measure
from tests.regions import ntuples
from tests.tasks.law_runner import Law

YIELDS = np.array([[50.0, 300, 10], [200, 20, 150], [2000, 1500, 400]])
BLIND = BinnedYields("maxscore", 3, 3, 0, [], ["a", "b", "rest"], True, [], {})


def workspace_of(order=("x", "y"), scales=None):
    channel = ChannelTemplates("all", YIELDS, 0 * YIELDS)
    parameters = [Parameter(name, 1.0, (-5.0, 5.0)) for name in order]
    rates = [Rate("rest", 0.98, 1.02, ["rest"])]
    options = {"parameters": parameters, "scales": scales or {"a": "x", "b": "y"}, "mc_statistics": False}
    return build_workspace([channel], ["a", "b", "rest"], ["a", "b"], rates, **options).workspace


@pytest.mark.parametrize("scales", [None, {"a": "x * y", "b": "y**3"}])
def test_a_chosen_parameter_has_the_impacts_of_a_first_one(scales):
    chosen = compute_impacts(FitInput(workspace_of("xy", scales), poi="y"))
    first = compute_impacts(FitInput(workspace_of("yx", scales)))
    assert chosen.poi == first.poi == "y"
    impacts = [{impact.name: impact.postfit_up for impact in result.parameters} for result in (chosen, first)]
    assert impacts[0] == pytest.approx(impacts[1], abs=1e-4)


def test_the_blind_limit_on_a_chosen_parameter_expects_none_of_it():
    workspace = workspace_of()
    without_y = workspace_of("yx") | {"observations": [{"name": "all", "data": (YIELDS[0] + YIELDS[2]).tolist()}]}
    limit = compute_limit(FitInput(workspace, BLIND, poi="y"), 0.95, "native", calculator="asymptotic")
    assert limit.observed is None
    assert limit.expected == pytest.approx(upper_limit(without_y, calculator="asymptotic").expected, rel=1e-3)


def test_injected_values_come_back_and_the_predictions_stay(tmp_path):
    measure(FitInput(workspace_of(), injected_values={"y": 2.0}), [], calculator="asymptotic").save(tmp_path / "m.json")
    result = MeasurementRecord.load(tmp_path / "m.json")
    assert result.data == "Asimov data with y = 2"
    assert [parameter.value for parameter in result.parameters.values()] == pytest.approx([1, 2], abs=1e-4)
    assert [parameter.prediction for parameter in result.parameters.values()] == [1, 1]


def test_fixing_the_first_parameter_gives_the_interval_with_the_others_fixed():
    both = measure(FitInput(workspace_of()), [], calculator="asymptotic")
    fixed = measure(FitInput(workspace_of(), fixed={"x": 1.0}), [], calculator="asymptotic")
    assert list(fixed.parameters) == ["y"]
    assert fixed.parameters["y"].interval_95[0] == pytest.approx(both.others_fixed["y"].interval_95[0], abs=1e-4)
    with pytest.raises(AnalysisError, match="nothing to measure"):
        measure(FitInput(workspace_of(), fixed={"*": 1.0}), [])


@pytest.mark.slow
def test_a_coupling_of_either_sign_from_events_to_its_intervals(tmp_path):
    law = Law(tmp_path)
    processes = {"S": {"signal": True, "scale": "kappa**2"}, "A": {"floating": True}, "B": {}}
    law.write(ntuples.configuration(parameters={"kappa": {"value": 2, "range": [-5, 5]}}, processes=processes))
    ntuples.simulation(0).to_parquet(law.folder / "simulation.parquet")
    ntuples.collisions(1, [9, 0.8, 1]).to_parquet(law.folder / "data.parquet")

    blind = law.result("MeasureParameters")["parameters"]["kappa"]
    assert blind["value"] == pytest.approx(2, abs=1e-3)
    negative, positive = law.result("MeasureParameters", "--unblind")["parameters"]["kappa"]["interval_95"]
    assert positive[0] < 3 < positive[1]
    assert negative == pytest.approx([-positive[1], -positive[0]], abs=1e-3)

    law.write(json.dumps(workspace_of()), "theirs.json")
    assert list(law.result("MeasureParameters", "--workspace", "theirs.json", "--poi", "y")["parameters"]) == ["y"]
    assert "Error of y" in law.run("ComputeBreakdown", "--workspace", "theirs.json", "--poi", "y")
    assert "'z' is not" in law.fail("ComputeImpacts", "--workspace", "theirs.json", "--poi", "z")
