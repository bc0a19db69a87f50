"""From a line of configuration to the modifiers of the workspace."""

import numpy as np
import pytest

from analysis.binning.bins import Bins
from analysis.binning.rules import WinningScore
from analysis.config import Analysis
from analysis.errors import AnalysisError
from analysis.inference import upper_limit, write_datacard
from analysis.steps.likelihood.histograms import Histograms
from analysis.steps.likelihood.search import Filled, Search
from analysis.steps.scoring.batches import Channel
from analysis.systematics import check_systematics
from analysis.systematics.naming import parameter_groups
from tests.inference.sides import sides_of

CHANNELS = [Channel(era, category) for era in ("2016", "2017") for category in ("e", "mu")]
YIELDS = np.array([[2.0, 8.0], [300, 100], [100, 20]])
UP, DOWN = np.array([[0.0, 1], [30, 20], [-5, 4]]), np.array([[0.0, -1], [-10, -10], [5, 0]])
BINS = Bins(WinningScore([0.5]), [0, 1], [[0.2], [0.8]], [1, 1])


def analysis(**sections):
    datasets = {"all": {"files": "x.parquet", "process_column": "process", "weight": 1}}
    processes = {"S": {"signal": True}, "TT": {}, "W": {}}
    eras = {era: {"datasets": datasets} for era in ("2016", "2017")}
    selection = {"channels": {"e": "flavour == 0", "mu": "flavour == 1"}}
    config = Analysis.model_validate({"processes": processes, "eras": eras, "selection": selection} | sections)
    check_systematics(config)
    return config


def built(sides=None, **sections):
    changes = {f"x:{side}": change for side, change in (sides or {"up": UP, "down": DOWN}).items()}
    sums = Histograms(YIELDS, YIELDS / 100, np.zeros(2), changes, dict.fromkeys(changes, 0 * YIELDS))
    return Search(analysis(**sections), CHANNELS).workspace(dict.fromkeys(CHANNELS, Filled(sums, BINS)))


def modifiers(result, kind):
    return {
        (channel["name"], sample["name"], each["name"]): each["data"]
        for channel in result.workspace["channels"]
        for sample in channel["samples"]
        for each in sample["modifiers"]
        if each["type"] == kind and each["name"] not in ("mu", "mc_statistics_signal")
    }


def test_one_parameter_with_sizes_by_era_process_and_channel():
    by_process = {"processes": {"TT": {"up": "5%", "down": "-2%"}, "W": {"channels": {"mu": 0.25}}}}
    found = modifiers(built(uncertainties={"lumi": {"rate": {"eras": {"2016": "1%", "2017": by_process}}}}), "normsys")
    expected = {(f"2016_{c}", p, "lumi"): {"lo": 1 / 1.01, "hi": 1.01} for c in ("e", "mu") for p in ("S", "TT", "W")}
    expected |= {(f"2017_{c}", "TT", "lumi"): {"lo": 0.98, "hi": 1.05} for c in ("e", "mu")}
    assert found == expected | {("2017_mu", "W", "lumi"): {"lo": 0.8, "hi": 1.25}}


@pytest.mark.parametrize(
    ("kind", "entry"), [("normsys", {"rate": 0.1}), ("histosys", {"weight": {"up": "a", "down": "b"}})]
)
def test_split(kind, entry):
    uncertainties = {"x": entry | {"split": ["process", "era"], "processes": ["TT", "W"], "channels": "e"}}
    found = modifiers(built(uncertainties=uncertainties), kind)
    assert set(found) == {(f"{era}_e", p, f"x_{era}_{p}") for era in ("2016", "2017") for p in ("TT", "W")}


@pytest.mark.parametrize(
    ("options", "sides", "up", "down"),
    [
        ({"weight": {"up": "a"}}, {"up": UP}, [330, 120], [270, 80]),
        ({"symmetrise": True}, None, [320, 115], [280, 85]),
        ({"shape_only": True}, None, np.array([330, 120]) * 400 / 450, np.array([290, 90]) * 400 / 380),
    ],
    ids=["one-sided", "symmetrised", "shape only"],
)
def test_templates(options, sides, up, down):
    workspace = built(sides, uncertainties={"x": {"weight": {"up": "a", "down": "b"}} | options}).workspace
    found = sides_of(workspace["channels"][0]["samples"][1])
    assert found["x"] == {"hi_data": pytest.approx(up), "lo_data": pytest.approx(down)}


def test_free_factors_are_shared_split_and_bounded_also_in_the_datacard(tmp_path):
    result = built(normalisations={"top": {"processes": ["TT", "W"], "split": "channel", "bounds": [0.5, 2]}})
    assert set(modifiers(result, "normfactor")) == {
        (c.name, p, f"mu_top_{c.category}") for c in CHANNELS for p in ("TT", "W")
    }
    write_datacard(result.workspace, tmp_path)
    assert "mu_top_mu rateParam x2017_mu W 1 [0.5,2]" in (tmp_path / "datacard.txt").read_text()


def test_pruning_is_reported_and_leaves_the_limit():
    uncertainties = {"tiny": {"rate": 0.0006}, "real": {"rate": 0.1, "processes": "TT"}}
    whole, pruned = built(uncertainties=uncertainties), built(uncertainties=uncertainties, fit={"prune": 0.01})
    assert (whole.pruned, pruned.pruned) == ({}, {"tiny": {channel.name: ["S", "W"] for channel in CHANNELS}})
    assert {process for _, process, _ in modifiers(pruned, "normsys")} == {"TT"}
    assert upper_limit(pruned.workspace).expected == pytest.approx(upper_limit(whole.workspace).expected, rel=1e-3)


def test_groups():
    config = analysis(
        uncertainties={"lumi": {"rate": 0.1, "split": "era", "group": "beam"}, "lumi_own": {"rate": 0.1}},
        fit={"groups": {"jets": "jes_*"}},
    )
    names = ["mu", "lumi_2016", "lumi_own", "luminous", "jes_flavour"]
    assert parameter_groups(config, names) == {"beam": ["lumi_2016"], "jets": ["jes_flavour"]}


def test_a_split_parameter_may_not_take_the_name_of_another():
    with pytest.raises(AnalysisError, match="'a' and 'a_2016' both give a parameter"):
        built(uncertainties={"a": {"rate": 0.1, "split": "era"}, "a_2016": {"rate": 0.1}})


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"rate": {"eras": {"2016": 0.1}, "channels": {"e": 0.1}}}, "sizes by one of"),
        ({"rate": 0.1, "shape_only": True}, "option of 'weight', .* not of 'rate'"),
        ({"rate": 0.1, "shape_onli": True}, "x.shape_onli: unknown key; did you mean 'shape_only'"),
        ({"processes": "TT"}, "x: give exactly one of 'rate', 'weight'"),
        ({"shift": {"a": {"up": "1"}, "b": {"up": "1", "down": "2"}}}, "for all columns"),
    ],
)
def test_refused(entry, message):
    with pytest.raises(AnalysisError, match=message):
        analysis(uncertainties={"x": entry})


def test_a_large_one_sided_variation_is_mirrored_to_a_positive_yield():
    workspace = built({"up": 2 * YIELDS}, uncertainties={"x": {"weight": {"up": "a"}}}).workspace
    assert sides_of(workspace["channels"][0]["samples"][1])["x"]["lo_data"] == pytest.approx(YIELDS[1] / 3)


def test_the_two_sides_of_a_mirrored_template_have_the_noise_of_one_measurement():
    sums = Histograms(YIELDS, YIELDS / 100, np.zeros(2), {"x:up": UP}, {"x:up": YIELDS / 7})
    search = Search(analysis(uncertainties={"x": {"weight": {"up": "a"}}}), CHANNELS)
    shape = search.nuisances.shapes_in(CHANNELS[0], sums)["x"]
    assert (shape.up_noise + shape.down_noise) / 4 == pytest.approx(YIELDS / 7)  # that of (up - down) / 2
