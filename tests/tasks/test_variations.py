"""Shape uncertainties from the files to the templates, against numpy. The tasks run in this process."""

import json

import luigi
import numpy as np
import pytest

import tasks
from analysis.events import open_chunk
from analysis.events.random_numbers import uniform
from tests.inference.sides import sides_of
from tests.tasks.studies import own_scores, write_scores

UNCERTAINTIES = {
    "nothing": {"shift": {"s": {"up": "s * 1", "down": "s + 0"}}},
    "slide": {
        "shift": {"s": {"up": "s * 1.2", "down": "s * 0.8"}, "flavour": {"up": "flavour", "down": "1 - flavour"}}
    },
    "slope": {"weight": {"up": "1 + a", "down": "1 - a"}},
}
SELECTION = {"cuts": {"signal-like": "s > 0.02"}, "channels": {"even": "flavour == 0", "odd": "flavour == 1"}}


@pytest.fixture
def events(tmp_path, monkeypatch):
    monkeypatch.setenv("CLUSTERBIN_OUTPUT", str(tmp_path / "output"))
    monkeypatch.chdir(tmp_path)
    return write_scores(tmp_path / "scores.parquet")


def build(task, uncertainties, options=None, **sections):
    with open("analysis.yaml", "w") as file:
        common = {"selection": SELECTION, "batch": {"chunk_size": 2500}, "fit": {"smooth_shapes": False}}
        file.write(own_scores(uncertainties=uncertainties, **common | sections))
    built = task(**options or {})
    assert luigi.build([built], workers=1)
    return built


def test_a_new_uncertainty_runs_alone_and_each_chunk_is_read_once(events, monkeypatch):
    build(tasks.ScoreEvents, {})
    opened, open_file = [], open_chunk.open_file
    monkeypatch.setattr(open_chunk, "open_file", lambda *args: opened.append(args) or open_file(*args))
    first = build(tasks.VaryEvents, {name: UNCERTAINTIES[name] for name in ("slide", "slope")})
    assert len(opened) == 3
    times = {target.path: target.stat().st_mtime_ns for _, each in first.branch_outputs() for target in each.values()}

    second = build(tasks.VaryEvents, UNCERTAINTIES)
    now = {target.path: target.stat().st_mtime_ns for _, each in second.branch_outputs() for target in each.values()}
    assert (len(times), len(now)) == (6, 9)
    assert times.items() < now.items()


def test_templates_equal_numpys(events):
    task = build(tasks.BuildHistograms, UNCERTAINTIES, {"k": 3})
    fitted = tasks.ClusterScores.req(task).output().load()
    varied = {
        ("slide", "hi_data"): events.assign(s=(events.s * 1.2).astype("f4")),
        ("slide", "lo_data"): events.assign(s=(events.s * 0.8).astype("f4"), flavour=1 - events.flavour),
        ("slope", "hi_data"): events.assign(weight=events.weight * (1 + events.a)),
    }
    with open(task.output()["workspace"].path) as file:
        channels = json.load(file)["channels"]
    for flavour, channel in enumerate(channels):
        bins = fitted.channels[channel["name"]].bins
        for sample in channel["samples"]:
            shapes = sides_of(sample)
            assert shapes.keys() & UNCERTAINTIES.keys() == {"slide", "slope"}  # a shift by nothing is none
            for (name, side), frame in varied.items():
                own = frame[(frame.s > 0.02) & (frame.flavour == flavour) & (frame.process == sample["name"])]
                expected = np.bincount(bins.predict(own[list("sab")].to_numpy()), own.weight, bins.n_bins)
                assert shapes[name][side] == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("max_events", [2000, 10_000])
def test_the_sample_of_a_shift_is_the_shift_of_the_sample(events, max_events):
    """The direction that changes no channel, so that an event is kept with the same probability in both."""
    task = build(tasks.SampleScores, UNCERTAINTIES, {"shapes": True}, binning={"max_events": max_events})
    for (batch,) in task.sample().load().batches.values():
        nominal, unmoved, shifted = batch.nominal, batch.varied["nothing:up"], batch.varied["slide:up"]
        assert (len(unmoved.moved), unmoved.weight.tolist()) == (0, nominal.weight.tolist())
        known = shifted.origin >= 0
        assert sorted(shifted.origin[known]) == list(range(len(nominal)))
        before = nominal.take(shifted.origin[known])
        assert shifted.moved.scores[known, 0] == pytest.approx(1.2 * before.scores[:, 0])
        assert shifted.moved.weight[known].tolist() == before.weight.tolist()
        assert 0 < (~known).sum() < 0.1 * len(nominal)
        assert shifted.moved.scores[~known, 0].max() <= 0.02 * 1.2001
        assert (uniform(shifted.moved.event_id, "bin sample 0").max() < 0.9) == (max_events == 2000)


def test_a_weight_keeps_the_yield_of_all_chunks_together(events):
    kept = {"slope": UNCERTAINTIES["slope"] | {"keep_yield": {"before": "signal-like"}}}
    selection = {"cuts": {"signal-like": "s > 0"}}
    datasets = {
        name: {"files": "scores.parquet", "cut": f"process == '{name}'", "weight": "weight"} for name in ("S", "A", "B")
    }
    task = build(tasks.BuildHistograms, kept, {"k": 3}, selection=selection, datasets=datasets)
    (channel,) = task.output()["workspace"].load()["channels"]
    ups = [sides_of(sample)["slope"]["hi_data"] for sample in channel["samples"]]
    assert np.sum(ups, axis=1) == pytest.approx(events.groupby("process").weight.sum()[["S", "A", "B"]], rel=1e-9)


def test_an_edit_of_a_parameter_leaves_the_events_and_the_bins(events):
    options = {"k": 3, "method": "fisher"}
    slope = {"slope": UNCERTAINTIES["slope"]}
    plain = build(tasks.BuildHistograms, slope, options)
    bins = tasks.ClusterScores.req(plain).output().path
    edited = build(tasks.BuildHistograms, slope, options, nuisances={"sl*": {"split": "channel"}})
    assert tasks.ClusterScores.req(edited).output().path == bins
    sample = edited.output()["workspace"].load()["channels"][0]["samples"][1]
    assert "slope_even" in sides_of(sample)
