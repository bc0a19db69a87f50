"""The fit tasks' options, on workspaces from elsewhere."""

import json

import pytest

from analysis.inference import upper_limit
from tests.inference.models import modifier, patchset_of, sample, signal, workspace_of
from tests.tasks.law_runner import named_file, tasks_done

TOP, RATE = modifier("normfactor", "top"), modifier("normsys", "theory", {"lo": 1 / 1.2, "hi": 1.2})
WORKSPACE = workspace_of(
    {
        "SR": ([signal([2.0], RATE), sample("top", [0.8], TOP)], [1]),
        "CR": ([sample("top", [400.0], TOP)], [500]),
    }
)


@pytest.fixture
def fit(law):
    law.write(json.dumps(WORKSPACE), "model.json")
    return lambda task, *arguments: law.result(task, "--workspace", "model.json", *arguments)


def test_jobs_share_the_toys_and_give_the_librarys_limit(law, fit):
    log = law.run("ComputeLimit", "--workspace", "model.json", "--toys", 750, "--seed", 2, "--jobs", 3)
    limit, expected = json.loads(named_file(log, "limit.json").read_text()), upper_limit(WORKSPACE, toys=750, seed=2)
    assert "ThrowToys" in tasks_done(log) and "1,500 toys" in log
    assert (limit["calculator"], limit["toys"]["total"]) == ("toys", 1500)
    assert (limit["observed"], limit["observed_error"]) == (expected.observed, expected.observed_error)
    asymptotic = fit("ComputeLimit", "--calculator", "asymptotic")
    assert asymptotic["toys"] is None and asymptotic["observed"] < 0.95 * limit["observed"]


def test_a_background_only_fit_to_the_control_region(fit):
    found = fit("FitParameters", "--fix", "mu=0", "--mask", "SR")
    assert found["values"] == pytest.approx({"mu": 0, "top": 1.25})
    assert (found["fixed"], found["masked"]) == ({"mu": 0}, ["SR"])


@pytest.mark.slow
def test_the_toolbox(law, fit):
    (theory,) = fit("ComputeBreakdown", "--inject", 50, "--groups", "signal=the*")["groups"]
    assert (theory["name"], theory["up"]) == ("signal", pytest.approx(10, rel=0.1))
    pair = fit("ScanLikelihood", "--parameters", "top,theory")["pair"]
    assert pair["first"]["value"] == pytest.approx(1.25) and len(pair["q"]) == len(pair["x"])
    assert [row["fitted"] for row in fit("InjectSignal", "--mus", "1,4")["injections"]] == pytest.approx([1, 4])
    interval = fit("ComputeInterval", "--inject", 10, "--toys", 500)
    assert 0 < interval["low"] < 10 < interval["high"] and interval["data"] == "Asimov data with mu = 10"
    for option, message in (("--fix=top", "give pairs"), ("--inject=x", "not a number"), ("--jobs=2", "--toys")):
        assert message in law.fail("ComputeLimit", "--workspace", "model.json", option)


def test_a_patchset_gives_a_table_of_limits(law):
    background = workspace_of({"SR": ([sample("b", [900.0])], [910])})
    law.write(json.dumps(background), "background.json")
    law.write(json.dumps(patchset_of(background, {100: [30.0], 200: [0.0], 300: [10.0]})), "patches.json")
    log = law.run("ComputePatchsetLimits", "--workspace", "background.json", "--patchset", "patches.json")
    light, _, heavy = json.loads(named_file(log, ".json").read_text())["patches"]
    assert heavy["limit"]["observed"] == pytest.approx(3 * light["limit"]["observed"])
    assert "warning: mass_200 has no limit" in log
