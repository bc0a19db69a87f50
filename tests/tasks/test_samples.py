"""Whole samples, from their files to a limit."""

import json

import numpy as np
import pyhf
import pytest

from tests.events.cms_tutorial import cms_tutorial
from tests.events.test_vh_bb import PYTHIA
from tests.tasks.law_runner import named_file
from tests.tasks.studies import small_demo


def totals(law, signal, *options):
    """The yield of the signal and of the background, and the MC variance of each."""
    histograms = json.loads(named_file(law.run("BuildHistograms", *options), "histograms.json").read_text())
    (channel,) = histograms["channels"].values()
    is_signal = np.array(histograms["processes"]) == signal
    yields, variances = np.array(channel["yields"]), np.array(channel["variances"])
    return yields[is_signal].sum(), yields[~is_signal].sum(), variances[is_signal].sum(), variances[~is_signal].sum()


@pytest.mark.slow
def test_pythia(law, shared_data):
    config = ("--config", shared_data / "pythia/analysis.yaml")
    for name, found in law.result("SelectEvents", *config)["sources"].items():
        assert (found["events"], found["yield"]) == (PYTHIA[name][0], pytest.approx(PYTHIA[name][1], rel=1e-4))
    assert law.result("EvaluateScores", *config)["signal_auc"] >= 0.88

    binning = (*config, "--k", 25, "--method", "fisher")
    limit = law.result("ComputeLimit", *binning, "--calculator", "asymptotic")["expected"][2]
    workspace = pyhf.Workspace(
        json.loads(named_file(law.run("BuildHistograms", *binning), "workspace.json").read_text())
    )
    model = workspace.model()
    assert pyhf.infer.hypotest(limit, workspace.data(model), model) == pytest.approx(0.05, abs=2e-4)
    assert limit < law.result("ComputeLimit", *config)["expected"][2]


@pytest.mark.slow
def test_someone_elses_scores(law, shared_data):
    config = ("--config", shared_data / "scores/analysis.yaml")
    assert law.result("EvaluateScores", *config)["signal_auc"] == pytest.approx(0.879, abs=0.005)
    standard = law.result("ComputeLimit", *config, "--method", "maxscore", "--k", 80)
    assert standard["expected"][2] == pytest.approx(4.53, rel=0.1)  # single samples scatter by 5 to 10%


@pytest.mark.slow
def test_the_cms_tutorial_gives_a_report(law, shared_data):
    law.write(cms_tutorial(shared_data / "public/flat/cms_hep_tutorial"))
    assert named_file(law.run("Report"), "report.html").exists()
    limit = law.result("ComputeLimit")
    assert "'QCD'" in limit["warnings"][0]
    # A few QCD events outweigh all else. A signal within their MC error cannot be excluded, and one that exceeds the
    # whole background by three times the Poisson error and its own MC error must be.
    signal, background, signal_variance, background_variance = totals(law, "WZ")
    mu = limit["expected"][2]
    assert np.sqrt(background_variance) < mu * signal < background + 3 * np.sqrt(background + mu**2 * signal_variance)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["svm", "bdt"])
def test_other_classifiers_feed_the_same_bins(demo, kind):
    comparison = {"classifiers": kind, "feature_sets": "subset"}
    demo.write(small_demo(classifier={"kind": kind, "folds": 2}, comparison=comparison))
    page = named_file(demo.run("Report", "--k", 20), "report.html")
    assert list(page.parent.glob(f"response_*{kind}*.png"))
    limit = demo.result("ComputeLimit", "--k", 20)["expected"][2]
    assert limit != pytest.approx(demo.limit["expected"][2], rel=1e-3)  # that of the network
    # Scores that say nothing do no better than counting all events, even with no uncertainty. The noise of 1,500
    # simulated signal events in 20 bins would lower that limit by 19 / 1,500 / 2, which is less than 1%.
    signal, background, *_ = totals(demo, "VH", "--k", 20)
    assert limit < 0.99 * 1.96 * np.sqrt(background) / signal
