"""Where features meet: with data that equal the simulation at a true mu and one true shift, mu comes back.

CLUSTERBIN_CLOSURE_SEEDS sets how many random analyses are tried.
"""

import os

import luigi
import numpy as np
import pytest

import tasks
from analysis.inference import best_fit, goodness_of_fit
from analysis.inference.models.spec import read_spec
from tests.systematics.random_analysis import VARIATIONS, RandomAnalysis

LARGEST_CHANGE = 0.2  # of any yield under a variation
SEEDS = range(int(os.environ.get("CLUSTERBIN_CLOSURE_SEEDS", 2 * len(VARIATIONS))))


def build(analysis, folder):
    analysis.write(folder)
    task = tasks.BuildHistograms(config=str(folder / "analysis.yaml"))
    assert luigi.build([task], workers=1)
    channels = tasks.ClusterScores.req(task).output().load().channels
    observations = [{"name": name, "data": analysis.truth(channel).tolist()} for name, channel in channels.items()]
    return task.output()["workspace"].load() | {"observations": observations}, channels.values()


@pytest.mark.slow
@pytest.mark.parametrize("seed", SEEDS)
def test_mu_comes_back(seed, tmp_path, monkeypatch):
    monkeypatch.setenv("CLUSTERBIN_OUTPUT", str(tmp_path / "output"))
    analysis = RandomAnalysis(seed)
    workspace, channels = build(analysis, tmp_path)
    moved = [name for name in read_spec(workspace).kinds if name.startswith("moved")]
    assert moved

    if analysis.is_list:
        # A member lies within one sigma in each component of an envelope, and at one sigma over all components of a
        # Hessian set. Of N replicas, none is further out than the root of N - 1.
        n_copies = 2 if "split" in analysis.moved else 1
        chi_square = {"envelope": len(moved), "hessian": n_copies, "replicas": 7 * n_copies}[analysis.kind]
    else:  # the auxiliary measurements follow the truth, which then costs nothing
        value = 1.0 if analysis.side == "up" else -1.0
        settings = [{"name": name, "auxdata": [value]} for name in moved]
        workspace["measurements"][0]["config"]["parameters"] += settings
        chi_square = 1e-4
    if analysis.is_smoothed:  # the data keep the noise that the templates lose, which is within their MC errors
        chi_square += 1
    for channel in channels:  # the model leaves out the product of a free factor and a variation of a subtraction
        chi_square += np.sum((LARGEST_CHANGE * analysis.further_subtraction(channel)) ** 2 / analysis.truth(channel))

    fit = best_fit(workspace)
    assert abs(fit.mu - analysis.mu) <= chi_square**0.5 * max(fit.high - fit.mu, fit.mu - fit.low)
    if not analysis.is_smoothed:
        assert goodness_of_fit(workspace, calculator="asymptotic").statistic <= chi_square
