"""Backgrounds from data, ready histograms and alternative samples, against numpy."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import uproot
from pytest import approx

from analysis.config import Analysis
from analysis.errors import AnalysisError
from analysis.systematics import load_analysis
from tests.regions import ntuples
from tests.regions.ntuples import EDGES, configuration, counted, histograms_and_workspace, sample_of
from tests.tasks.law_runner import Law, tasks_done

FAKE_FACTOR = "0.1 + mass / 1000"
FINE_EDGES = [-50, 0.1, 20, 40, 90, 150, 200, 300]
READY = np.random.default_rng(5).exponential(80, (2, 400)) * [[1], [1.2]]
SETTINGS = {
    "processes": {"S": {"signal": True}, "A": {}, "B": {}, "Fakes": {"norm_uncertainty": 0.3}, "Ready": {}},
    "selection": {
        "define": {"wanted": True},
        "cuts": "tight == wanted",
        "channels": {name: f"region == '{name}'" for name in ("main", "top")},
    },
    "datasets": {
        "S": {"files": "S.parquet", "weight": "weight"},
        "A": {"files": "A.parquet", "weight": "weight / 4"},
        "B": {"files": "B.parquet", "weight": "weight / 4", "cut": "mass < 50"},
        "B_heavy": {"files": "B.parquet", "process": "B", "weight": "weight / 4", "cut": "mass >= 50"},
        "B_other": {"files": "other.parquet", "weight": "weight / 3", "cut": "mass >= 50", "replaces": "B_heavy"},
        "Fakes": {
            "files": ["data.parquet", "some_again.parquet"],
            "from_data": True,
            "selection_options": {"wanted": False},
            "weight": FAKE_FACTOR,
            "subtract": ["A", "B"],
        },
        "data": {"files": "data.parquet", "data": True},
    },
    "regions": {
        "top": {
            "control": True,
            "variable": "mass",
            "edges": EDGES,
            "histograms": {"Ready": {"nominal": "ready.root:top/h", "variations": {"tilt": {"up": "ready.root:up"}}}},
        }
    },
    "uncertainties": {
        "luminosity": {"rate": 0.02},
        "trigger": {"weight": {"up": "1 + mass / 2000", "down": "1 - mass / 2000"}},
        "fake_slope": {"weight": {"up": "1 + mass / 500"}, "processes": "Fakes"},
        "generator": {"sample": "B_other"},
        "theory": {"rate": {"processes": {"A": 0.2, "B": {"up": -0.1, "down": 0.05}}}, "split": "process"},
        "recoil": {
            "shift": {"mass": {"up": "mass * 1.1", "down": "mass * 0.9"}},
            "processes": "A",
            "scores_unaffected": True,
        },
        "both": {"rate": 0.05, "processes": ["A", "Fakes"]},
    },
    "binning": {"method": "fisher", "k": 4, "max_events": 3000},
    "fit": {"smooth_shapes": False},
}


def write_ready(folder):
    with uproot.recreate(folder / "ready.root") as file:
        file["top/h"], file["up"] = (np.histogram(values, FINE_EDGES) for values in READY)


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    law = Law(tmp_path_factory.mktemp("estimates"))
    data = ntuples.collisions(1, [0, 1, 1])
    tables = dict(list(ntuples.simulation(0).groupby("process")))
    tables |= {"other": ntuples.simulation(2).query("process == 'B'"), "data": data, "some_again": data[::7]}
    for name, table in tables.items():
        table.to_parquet(law.folder / f"{name}.parquet", index=False)
    write_ready(law.folder)
    law.write(configuration(**SETTINGS))
    law.histograms, law.workspace = histograms_and_workspace(law)
    law.tight, law.loose = (
        {name: table.query(f"region == 'top' and {cut}") for name, table in tables.items()}
        for cut in ("tight", "not tight")
    )
    return law


def test_weighted_collisions_count_once_and_simulation_is_subtracted(study):
    loose = study.loose
    subtracted = pd.concat([loose["A"], loose["B"].query("mass < 50")]).eval("weight = -weight / 4")
    events = pd.concat([loose["data"].assign(weight=1.0), subtracted]).eval(f"weight = weight * ({FAKE_FACTOR})")
    yields, modifiers = sample_of(study.workspace, "top", "Fakes")
    assert yields == approx(counted(events), rel=1e-12)
    assert modifiers["staterror_top"] == approx(counted(events, weight="weight ** 2") ** 0.5, rel=1e-12)
    assert modifiers["fake_slope"]["hi_data"] == approx(counted(events, weight="weight * (1 + mass / 500)"), rel=1e-12)
    assert study.histograms["channels"]["top"]["data"] == counted(study.tight["data"], weight=None).tolist()

    cutflow = json.loads(next(study.output.glob("SelectEvents/*/cutflow.json")).read_text())
    assert cutflow["sources"]["Fakes"]["channels"]["top"]["yield"] == approx(loose["data"].eval(FAKE_FACTOR).sum())
    # Its files hold the blinded collisions, which every row before the last would count.
    assert (cutflow["sources"]["Fakes"]["entries"], cutflow["sources"]["Fakes"]["cutflow"]) == (None, [])


@pytest.mark.slow
def test_a_control_plot_has_the_estimates_and_the_alternative_samples_of_the_fit(study):
    settings = SETTINGS | {"plots": {"variables": {"mass": {"edges": [0, *EDGES, 999]}}}}
    settings["regions"] = {"top": {"control": True, "variable": "mass", "edges": EDGES}}
    settings["processes"] = {name: each for name, each in SETTINGS["processes"].items() if name != "Ready"}
    settings["fit"] = {"smooth_shapes": False, "prune": 0}
    study.write(configuration(**settings), "plots.yaml")
    options = "--config", "plots.yaml"
    record, fitted = study.result("CompareDistributions", *options), study.result("SummariseYields", *options)
    plot, channel = record["regions"][1]["variables"][0], fitted["channels"]["top"]
    assert plot["data"][1:-1] == channel["data"]
    for process, yields in channel["before"]["yields"].items():
        assert plot["before"]["yields"][process][1:-1] == approx(yields)
    assert plot["before"]["error"][1:-1] == approx(channel["before"]["error"], rel=0.01)
    assert record["cuts"] == {}  # without its one cut, the estimate would hold the blinded collisions


def test_the_uncertainties_of_simulation_leave_a_ready_histogram_alone(study):
    assert set(sample_of(study.workspace, "top", "Ready")[1]) == {"tilt", "staterror_top"}


def test_the_uncertainties_of_simulation_change_only_the_subtracted_part_of_an_estimate(study):
    def estimate(a="1", b="1", mass_of_a="mass"):
        """With these factors on the weights of the two subtracted processes."""
        events_a = study.loose["A"].eval(f"mass = {mass_of_a}")
        events_b = study.loose["B"].query("mass < 50")
        collisions = counted(study.loose["data"], weight=FAKE_FACTOR)
        part_a = counted(events_a, weight=f"weight / 4 * ({FAKE_FACTOR}) * ({a})")
        part_b = counted(events_b, weight=f"weight / 4 * ({FAKE_FACTOR}) * ({b})")
        return approx(collisions - part_a - part_b, rel=1e-9)

    modifiers = sample_of(study.workspace, "top", "Fakes")[1]
    up, down = "1 + mass / 2000", "1 - mass / 2000"
    assert modifiers["trigger"] == {"hi_data": estimate(up, up), "lo_data": estimate(down, down)}
    assert modifiers["luminosity"] == {"hi_data": estimate(1.02, 1.02), "lo_data": estimate(1 / 1.02, 1 / 1.02)}
    assert modifiers["theory_A"] == {"hi_data": estimate(a=1.2), "lo_data": estimate(a=1 / 1.2)}
    assert modifiers["theory_B"] == {"hi_data": estimate(b=0.9), "lo_data": estimate(b=1.05)}
    assert modifiers["recoil"]["hi_data"] == estimate(mass_of_a="mass * 1.1")
    assert np.divide(modifiers["both"]["hi_data"], 1.05) == estimate()  # on all of it, and on no part twice


def test_a_ready_histogram_is_rebinned_and_mirrored(study):
    nominal, up = (np.histogram(values, EDGES)[0] for values in READY)
    yields, modifiers = sample_of(study.workspace, "top", "Ready")
    assert (yields, modifiers["staterror_top"]) == (approx(nominal), approx(nominal**0.5))
    assert modifiers["tilt"] == {"hi_data": approx(up), "lo_data": approx(2 * nominal - up)}


def test_an_alternative_sample_replaces_only_its_dataset(study):
    nominal, other = study.tight["B"], study.tight["other"]
    up = counted(nominal.query("mass < 50")) / 4 + counted(other.query("mass >= 50")) / 3
    yields, modifiers = sample_of(study.workspace, "top", "B")
    assert yields == approx(counted(nominal) / 4, rel=1e-12)
    assert modifiers["generator"] == {"hi_data": approx(up), "lo_data": approx(2 * np.array(yields) - up)}


def test_ready_histograms_travel_to_a_batch_job_in_the_configuration(study):
    config = load_analysis(study.folder / "analysis.yaml")
    sent = Analysis.model_validate(config.model_dump(mode="json", exclude_unset=True), context={"path": Path("/")})
    assert (sent.regions, sent.uncertainties, sent.all_datasets) == (
        config.regions,
        config.uncertainties,
        config.all_datasets,
    )


@pytest.mark.slow
def test_a_network_trains_on_estimates_and_not_on_alternatives(study, law):
    """The process `Ready` has no event at all, and a validation region learns its bins by a user's method."""
    shutil.copytree(study.folder, law.folder, dirs_exist_ok=True)
    law.write("from analysis.binning import KMeansBinning\n\nclass Mine(KMeansBinning):\n    pass\n", "mine.py")
    channels = {name: f"region == '{name}'" for name in ("main", "top", "check")}
    changes = {
        "selection": SETTINGS["selection"] | {"features": ["mass", "s", "a"], "channels": channels},
        "classifier": {"folds": 2, "layers": [8], "epochs": 3},
        **changed("regions", "check", validation=True, method="mine.py:Mine", k=2),
    }
    law.write(configuration(**SETTINGS | changes))
    assert law.result("ClusterScores")["channels"]["check"]["bins"]["rule"]["kind"] == "nearest"
    law.write(configuration(**SETTINGS | changes | changed("datasets", "B_other", weight="weight")))
    done = tasks_done(law.run("EvaluateScores"))
    assert "ScoreEvents" in done and "TrainDNN" not in done


def changed(section, name, **keys):
    return {section: SETTINGS[section] | {name: SETTINGS[section].get(name, {}) | keys}}


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        (changed("regions", "tpo", control=True), "did you mean 'top'"),
        (changed("regions", "top", validation=True), "either 'control'"),
        (changed("regions", "top", k=5), "regions.top.k: this is for learned bins"),
        (changed("regions", "main", variable="mass"), "go together"),
        (changed("regions", "main", variable="mass", edges=[0, 5, 5]), "must rise"),
        (changed("regions", "top", edges=[0.1, 41, 200]), "no bin edge at 41"),
        (changed("regions", "top", histograms={"Ready": "ready.root:top/hh"}), "did you mean 'top/h'"),
        (changed("regions", "top", histograms={"Ready": "absent.root:h"}), "absent.root"),
        (changed("regions", "top", histograms={"Ready": "analysis.yaml:h"}), "regions.top.histograms.Ready"),
        (changed("regions", "top", histograms={"Ready": {"yields": [1, 2]}}), "each of the 3 bins"),
        (changed("regions", "main", histograms={"A": {"yields": [1]}}), "need 'variable' and 'edges'"),
        (changed("datasets", "Fakes", subtract="data"), "unknown simulated dataset 'data'"),
        (changed("datasets", "Fakes", selection_options={}), "give the 'cut' or the 'selection_options'"),
        (changed("datasets", "Fakes", selection_options={"wantd": 0}), "did you mean 'wanted'"),
        (changed("datasets", "data", process="Fakes"), "say 'from_data'"),
        (changed("datasets", "B_other", replaces=["B_heavy", "A"]), "'A' is of the process 'A'"),
        (changed("datasets", "B_other", replaces="B_hevy"), "did you mean 'B_heavy'"),
        (changed("uncertainties", "second", sample="A"), "unknown dataset with 'replaces' 'A'"),
        ({"uncertainties": {}}, "no uncertainty has 'sample: B_other'"),
        (
            changed("regions", "top", control=False) | {"fit": {"expected_from": "control_fit"}},
            "needs a control region",
        ),
    ],
)
def test_mistakes(tmp_path, changes, words):
    write_ready(tmp_path)
    (tmp_path / "analysis.yaml").write_text(configuration(**SETTINGS | changes))
    with pytest.raises(AnalysisError, match=r"analysis.yaml, line \d+") as error:
        load_analysis(tmp_path / "analysis.yaml")
    assert words in str(error.value)


@pytest.mark.slow
def test_a_subtraction_follows_the_free_factor_of_its_process(study):
    settings = SETTINGS | {"plots": {"variables": {"mass": {"edges": [0, *EDGES, 999]}}}, "uncertainties": {}}
    settings["regions"] = {"top": {"control": True, "variable": "mass", "edges": EDGES}}
    settings["processes"] = {"S": {"signal": True}, "A": {"floating": True}, "B": {}, "Fakes": {}}
    settings["datasets"] = {name: dataset for name, dataset in SETTINGS["datasets"].items() if name != "B_other"}
    settings["fit"] = {"mc_statistics": False}
    study.write(configuration(**settings), "floating.yaml")
    options = "--config", "floating.yaml"
    plots, fitted = study.result("CompareDistributions", *options), study.result("SummariseYields", *options)
    factor = fitted["fit"]["values"][fitted["fit"]["names"].index("mu_A")]
    assert factor > 2  # the simulation has a quarter of the true weights

    before, after = (fitted["channels"]["top"][when]["yields"]["Fakes"] for when in ("before", "after"))
    subtracted = counted(study.loose["A"], weight=f"weight / 4 * ({FAKE_FACTOR})")
    assert after == approx(before - (factor - 1) * subtracted)
    assert plots["regions"][1]["variables"][0]["after"]["yields"]["Fakes"][1:-1] == approx(after)
