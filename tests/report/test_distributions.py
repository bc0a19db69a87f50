"""Control plots and N-1 plots from real runs, against numpy on the same events."""

import json

import numpy as np
import pandas as pd
import pyhf
import pytest
from hypothesis import given
from hypothesis import strategies as st

from analysis.steps.control_plots.axes import bin_numbers, choose_edges
from tests.regions import ntuples
from tests.tasks.law_runner import Law

EDGES = [10, 40, 90, 200]
SIMULATION, DATA = ntuples.simulation(1), ntuples.collisions(2, [0, 1.2, 0.9])
SIMULATION["weight"] *= np.where(SIMULATION.process == "S", 0.2, 1)


@pytest.fixture(scope="module")
def law(tmp_path_factory):
    law = Law(folder := tmp_path_factory.mktemp("plots"))
    SIMULATION.to_parquet(folder / "simulation.parquet")
    DATA[:3500].to_parquet(folder / "first.parquet")
    DATA[2500:].to_parquet(folder / "second.parquet")  # a thousand collisions are in both
    shift = {"mass": {"up": "mass * 1.1", "down": "mass * 0.9"}}
    law.write(
        ntuples.configuration(
            selection={
                "cuts": {"window": "10 < mass < 1000 && `s` >= 0", "tight": "tight"},
                "channels": {name: f"region == '{name}'" for name in ntuples.REGIONS},
            },
            datasets={
                "simulation": {"files": "simulation.parquet", "process_column": "process", "weight": "weight"},
                **{name: {"files": f"{name}.parquet", "data": True} for name in ("first", "second")},
            },
            regions={
                "top": {"control": True, "variable": "mass", "edges": EDGES, "overflow": True},
                "count": {"control": True},
            },
            uncertainties={"scale": {"shift": shift, "scores_unaffected": True}, "rate": {"rate": 0.05}},
            plots={"variables": {"mass": {"edges": EDGES}}},
            fit={"smooth_shapes": False},
            batch={"chunk_size": 10_000},
        )
    )
    return law


@pytest.fixture(scope="module")
def blind(law):
    return law.result("CompareDistributions")


def counted(events, cut="mass > 10 and tight", scale=1.0, power=1, edges=EDGES):
    events = events.assign(mass=scale * events.mass, weight=events.get("weight", 1.0) ** power).query(cut)
    return np.histogram(events.mass.clip(edges[0], edges[-1]), edges, weights=events.weight)[0]


def plot(record, region):
    return next(each for each in record["regions"] if each["name"] == region)["variables"][0]


def band(events, **options):
    """A shift is a log-normal rate, interpolated as in pyhf, and a shape that keeps each process's total."""
    slope = 0
    for _, of_process in events.groupby("process"):
        nominal, up, down = (counted(of_process, scale=scale, **options) for scale in (1, 1.1, 0.9))
        high, low = up.sum() / nominal.sum(), down.sum() / nominal.sum()
        below, above = np.ravel(pyhf.interpolators.code4([[[[low], [1], [high]]]])(np.array([[-1e-4, 1e-4]])))
        slope = slope + nominal * (above - below) / 2e-4 + (up / high - down / low) / 2
    rate = np.log(1.05) * counted(events, **options)
    return np.sqrt(slope**2 + rate**2 + counted(events, power=2, **options))


def test_a_control_region_has_its_events_and_the_whole_band(blind):
    top, events = plot(blind, "top"), SIMULATION.query("region == 'top'")
    assert top["data"] == counted(DATA.query("region == 'top'")).tolist()
    for process, yields in top["before"]["yields"].items():
        assert yields == pytest.approx(counted(events[events.process == process]))
    assert top["before"]["error"] == pytest.approx(band(events.query("process != 'S'")), rel=1e-3)


def test_after_the_fit_a_plot_in_the_bins_of_the_fit_agrees_with_it(law, blind):
    fitted, after = law.result("SummariseYields")["channels"]["top"]["after"], plot(blind, "top")["after"]
    assert after["yields"]["A"] == pytest.approx(fitted["yields"]["A"], rel=0.03)  # the fit has a factor for each bin
    assert sum(after["yields"]["A"]) > 1.1 * sum(plot(blind, "top")["before"]["yields"]["A"])
    assert sum(after["error"]) < sum(plot(blind, "top")["before"]["error"])


def test_the_pulls_are_those_of_pyhf_on_the_data_of_the_control_regions(law):
    pulls = {pull["name"]: pull for pull in law.result("SummariseYields")["fit"]["pulls"]}
    workspace = pyhf.Workspace(json.loads(next(law.output.glob("BuildHistograms/*/all_regions.json")).read_text()))
    control = workspace.prune(channels=[name for name in workspace.channels if name not in ("top", "count")])
    model = control.model()
    best = pyhf.infer.mle.fixed_poi_fit(0, control.data(model), model, tolerance=1e-10)
    assert {"scale", "rate"} <= pulls.keys()
    for name, pull in pulls.items():
        assert pull["value"] == pytest.approx(best[model.config.par_slice(name).start], abs=0.02 * pull["error"])


def test_blind_signal_regions_show_a_sideband_with_little_sensitivity(blind):
    def sensitivity(plots):
        shown = pd.concat([pd.DataFrame(each["before"]["yields"]) for each in plots]).query("A + B > 0")
        return (shown.S**2 / (shown.A + shown.B)).sum()

    regions = [each for each in blind["regions"] if each["kind"] == "signal"]
    assert [each["sideband"] for each in blind["regions"]] == [True, True, True, False, False]
    for index in range(len(regions[0]["variables"])):
        assert sensitivity(each["variables"][index] for each in regions) < 0.03 * sensitivity(blind["scores"])
    main = plot(blind, "main")
    assert 0 < np.nansum(np.array(main["data"], float)) < 0.9 * counted(DATA.query("region == 'main'")).sum()


def test_n_minus_one_plots_relax_one_cut_and_hide_the_selected_events(blind):
    (mass, score), (tight,) = blind["cuts"].values()
    assert (mass["name"], mass["thresholds"], score["name"]) == ("mass", [10, 1000], "s")
    assert mass["before"]["yields"]["A"] == pytest.approx(counted(SIMULATION.query("process == 'A'"), "tight"))
    assert mass["before"]["error"] == pytest.approx(band(SIMULATION.query("process != 'S'"), cut="tight"), rel=1e-3)
    assert mass["data"] == [None] * 3
    assert tight["data"] == [len(DATA.query("mass > 10 and not tight")), None]


@pytest.mark.slow
def test_unblinded_plots_hold_every_event(law):
    record = law.result("CompareDistributions", "--unblind")
    assert plot(record, "main")["data"] == counted(DATA.query("region == 'main'")).tolist()
    assert record["cuts"]["window"][0]["data"] == counted(DATA, "tight").tolist()


@given(st.lists(st.floats(-1e6, 1e6, width=32), min_size=1, max_size=50), st.booleans())
def test_every_value_falls_into_numpys_bin(values, whole):
    values = np.round(values, 0 if whole else 3)
    edges = choose_edges(values)
    assert 2 <= len(edges) <= 33
    expected = np.searchsorted(edges[1:-1], values, side="right")
    assert bin_numbers(np.append(values, np.nan), edges).tolist() == [*expected, len(edges) - 1]
