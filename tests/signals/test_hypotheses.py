"""The parts of a scan of hypotheses."""

import numpy as np
import pytest
import yaml
from scipy.special import softmax

from analysis.classifiers.hypothesis_scores import ScoreView
from analysis.config import load_config
from analysis.config.hypothesis_views import chosen_hypothesis, under_hypothesis, with_classes_as_processes
from analysis.config.signal_checks import cross_section
from analysis.demo.plan import planned_files
from analysis.demo.processes import BOTTOM, Collisions, generate
from analysis.errors import AnalysisError
from analysis.steps.likelihood.blinding import visible_bins
from analysis.steps.likelihood.histograms import Histograms

DATASETS = {
    "WH80": {"process": "X", "cross_section": 3},
    "ZH80": {"process": "X", "cross_section": 1},
    "WH300": {"process": "X", "cross_section": 2},
    "TT": {"cross_section": 831.8},
    "data": {"data": True},
}
POINTS = {80: ["WH80", "ZH80"], 300: "WH300"}
EXTERNAL = {"scores": ["score_low", "score_high", "top"]}


@pytest.fixture
def load(tmp_path):
    def load(points=POINTS, shown=None, **changes):
        config = {
            "luminosity": 1,
            "selection": "vh_bb",
            "processes": {"TT": {}, "X": {"signal": True}},
            "datasets": DATASETS,
            "hypotheses": {"points": points, "shown": shown},
            "simulation": {"signal_strength": 1},
        }
        config = {key: value for key, value in (config | changes).items() if value is not None}
        (tmp_path / "analysis.yaml").write_text(yaml.safe_dump(config, sort_keys=False))
        return load_config(tmp_path / "analysis.yaml")

    return load


def test_a_hypothesis_sees_its_own_signal_and_the_classifier_all(load):
    config = load(shown=300.0)
    assert [chosen_hypothesis(config, name) for name in ("", "80.0")] == ["300", "80"]
    assert list(under_hypothesis(config, "80").all_datasets) == ["WH80", "ZH80", "TT", "data"]
    assert list(with_classes_as_processes(config).processes) == ["TT", "X:80", "X:300"]
    assert [cross_section(config, name) for name in ("80", "300")] == [4, 2]
    assert set(planned_files(config)[-1].composition) == {"TT", "WH300"}
    with pytest.raises(AnalysisError, match="no hypothesis '90'; there are 80, 300"):
        chosen_hypothesis(config, "90")


def test_eras_share_their_hypotheses(load):
    later = DATASETS | {"WH300": {"process": "X", "cross_section": 2.2}}
    eras = {"a": {"luminosity": 1, "datasets": DATASETS}, "b": {"luminosity": 2, "datasets": later}}
    keys = {"eras": eras, "datasets": None, "luminosity": None}
    with pytest.raises(AnalysisError, match="differs among the eras"):
        load(**keys)
    config = load(POINTS | {300: {"datasets": "WH300", "cross_section": 2}}, **keys)
    assert [name for name in under_hypothesis(config, "300").all_datasets if "H" in name] == ["a/WH300", "b/WH300"]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"points": {80: ["WH80", "ZH80"]}}, "datasets.WH300: this signal belongs to no hypothesis"),
        ({"points": POINTS | {90: "WH80"}}, "already belongs to the hypothesis 80"),
        ({"points": POINTS | {90: "TT"}}, "needs a 'process' that is a signal"),
        ({"points": POINTS | {90: "WH30"}}, "unknown dataset 'WH30'; did you mean 'WH300'"),
        ({"points": {80: "WH80", "80.0": "ZH80", 300: "WH300"}}, "already listed, as 80"),
        ({"points": POINTS | {300: {"datasets": "WH300", "scores": "s"}}}, "gets its scores by itself"),
        ({"shown": 90}, "hypotheses.shown: unknown hypothesis"),
        ({"classifier": "svm"}, "one signal score"),
    ],
)
def test_mistakes(load, changes, message):
    with pytest.raises(AnalysisError, match=message):
        load(**changes)


def test_a_hypothesis_gets_the_scores_of_an_ideal_classifier_of_its_own(load):
    log_densities = np.random.default_rng(0).normal(0, 3, (1000, 3))
    view = ScoreView.of(load(), "300", ["TT", "X:80", "X:300"])
    assert view.classes == ["TT", "X"]
    found = view(softmax(log_densities, axis=1).astype(np.float32))
    np.testing.assert_allclose(found, softmax(log_densities[:, [0, 2]], axis=1), rtol=1e-5)
    assert view(np.array([[0, 1, 0]], np.float32)).tolist() == [[0.5, 0.5]]


@pytest.mark.parametrize(("scores", "expected"), [(3, [0.75, 0.25]), (2, [0.6, 0.4])])
def test_scores_from_elsewhere_are_shared_out(load, scores, expected):
    points = {80: {"datasets": POINTS[80], "scores": "score_low"}, 300: {"datasets": "WH300", "scores": "score_high"}}
    config = load(points, selection=None, classifier={"scores": EXTERNAL["scores"][:scores]})
    view = ScoreView.of(config, "300", ["low", "high", "top"][:scores])
    assert view(np.array([[0.2, 0.6, 0.2][:scores]], np.float32))[0] == pytest.approx(expected)
    assert ScoreView.of(load(selection=None, classifier=EXTERNAL), "300", ["low", "high", "top"]) is None


def test_a_bin_is_visible_only_if_it_is_for_every_hypothesis():
    def sums(signal, background):
        return Histograms(np.array([signal, background], float), np.ones((2, 4)), np.zeros(4))

    own, is_signal = sums([5, 0.1, 0.1, 0], [100] * 4), np.array([True, False])
    assert visible_bins([own], is_signal)[0].tolist() == [False, True, True, True]
    own.rivals["other"] = sums([0, 0, 1e-3, 1e-5], [0] * 4)
    assert visible_bins([own], is_signal)[0].tolist() == [False, True, False, True]
    assert visible_bins([own.merged(np.array([0, 1, 1, 2]))], is_signal)[0].tolist() == [False, False, True]


@pytest.mark.parametrize(("name", "mass"), [("WH", 125), ("WH60", 60), ("ZH_437.5", 437.5)])
def test_the_simulator_makes_a_mass_point(name, mass):
    events = Collisions(np.random.default_rng(0), 100)
    generate(name, events)
    assert all((each.pdg_id == BOTTOM).all() for each in events.particles[-2:])
    *momentum, energy = sum(each.momentum for each in events.particles[-2:])
    np.testing.assert_allclose(np.sqrt(energy**2 - np.square(momentum).sum(axis=0)), mass, rtol=1e-3)
