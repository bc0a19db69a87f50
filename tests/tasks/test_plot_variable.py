"""`PlotVariable` against numpy's histograms of the input files, while blind, and from Python."""

import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import yaml

from tests.tasks.law_runner import Law, named_file, tasks_done

pytestmark = pytest.mark.slow
EDGES = np.linspace(0, 200, 11)
BINS = ("--bins", 10, "--range", "0,200")
SELECTION = """\
from analysis.events.selection import Selected


def select(events):
    print("the selection runs", flush=True)
    channels = {"SR": events.tags == 2, "CR": events.tags == 1, "far": events.tags == 0}
    return Selected({"pt": events.pt > 20}, {"m": events.mass}, channels, columns={"pt": 2 * events.pt})
"""


def events_of(process, n, rng):
    is_signal = process in ("S", "heavy")
    mass = rng.normal({"S": 125, "heavy": 170}[process], 5, n) if is_signal else rng.exponential(80, n)
    tags = rng.choice([1, 2], n) if is_signal else rng.integers(0, 3, n)
    columns = {"mass": mass.astype(np.float32), "pt": rng.uniform(0, 100, n), "phi": rng.uniform(0, 200, n)}
    return pd.DataFrame(columns | {"tags": tags, "event": rng.permutation(10**6)[:n], "w": rng.uniform(0.1, 0.3, n)})


def study(folder, **changes):
    """Two eras with a signal that peaks in `mass`, and lies in the control region as much as in the signal region."""
    law = Law(folder)
    rng = np.random.default_rng(1)
    frames = {}
    eras = {}
    for era in "early", "late":
        for name, n in ("S", 20_000), ("heavy", 20_000), ("B", 30_000), ("data", 6_000):
            frames[era, name] = events_of(name, n, rng)
            frames[era, name].to_parquet(folder / f"{name}_{era}.parquet")
        datasets = {"S": {"weight": "w / 100"}, "B": {"weight": "w"}, "data": {"data": True}}
        if "hypotheses" in changes:
            datasets["heavy"] = {"process": "S", "weight": "w / 100"}
        eras[era] = {"datasets": {name: entry | {"files": f"{name}_{era}.parquet"} for name, entry in datasets.items()}}
    processes = {"S": {"signal": True}, "B": {"norm_uncertainty": 0.1}}
    regions = {"CR": {"control": True}, "far": {"control": True}}
    config = {"selection": "cuts.py:select", "event_id": "event", "processes": processes, "regions": regions}
    law.write(yaml.safe_dump(config | {"eras": eras} | changes, sort_keys=False))
    law.write(SELECTION, "cuts.py")
    return law, frames


def counted(frames, name, tags, values=lambda frame: frame.mass, power=1, eras=("early", "late")):
    frame = pd.concat([frames[era, name] for era in eras]).query(f"pt > 20 and tags == {tags}")
    weights = None if name == "data" else frame.w**power
    return np.histogram(values(frame).clip(0, 200), EDGES, weights=weights)[0]


def plotted(law, variable, region, *options):
    return law.result("PlotVariable", "--variable", variable, "--region", region, *BINS, *options)["distribution"]


@pytest.fixture(scope="module")
def two_eras(tmp_path_factory):
    return study(tmp_path_factory.mktemp("plots"))


def test_a_feature_and_expressions_give_numpys_histograms_without_a_training(two_eras):
    law, frames = two_eras
    log = law.run("PlotVariable", "--variable", "m", "--region", "far", *BINS)
    assert tasks_done(log) <= {"SelectEvents", "EvaluateVariable", "PlotVariable"}
    assert named_file(log, ".png").read_bytes().startswith(b"\x89PNG")
    plot = json.loads(named_file(log, ".json").read_text())["distribution"]
    background = counted(frames, "B", 0)
    assert plot["data"] == counted(frames, "data", 0).tolist()
    assert plot["before"]["yields"]["B"] == pytest.approx(background)
    error = np.sqrt(counted(frames, "B", 0, power=2) + (np.log(1.1) * background) ** 2)
    assert plot["before"]["error"] == pytest.approx(error, rel=1e-3)

    log = law.run("PlotVariable", "--variable", "m / 2 + phi / 3", "--region", "far", "--era", "late", *BINS)
    assert "the selection runs" not in log
    mixed = json.loads(named_file(log, ".json").read_text())["distribution"]
    assert mixed["data"] == counted(frames, "data", 0, lambda f: f.mass / 2 + f.phi / 3, eras=["late"]).tolist()
    replaced_by_the_selection = plotted(law, "pt", "far")
    assert replaced_by_the_selection["data"] == counted(frames, "data", 0, lambda frame: 2 * frame.pt).tolist()


def test_no_plot_shows_the_peak_while_blind(two_eras):
    law, frames = two_eras
    data = counted(frames, "data", 2).tolist()
    assert plotted(law, "m", "SR")["data"] == [*data[:5], None, None, *data[7:]]
    assert plotted(law, "m", "SR", "--unblind")["data"] == data
    assert plotted(law, "m", "CR")["data"] == [None] * 10  # its total is known, so that no bin can be hidden alone
    assert plotted(law, "phi", "SR")["data"] == [None] * 10  # each bin holds a tenth of what the plot tells
    assert plotted(law, "phi", "CR")["data"] == counted(frames, "data", 1, lambda frame: frame.phi).tolist()


def test_the_peaks_of_all_hypotheses_are_hidden(tmp_path):
    law, _ = study(tmp_path, hypotheses={"parameter": "mass", "points": {125: "S", 170: "heavy"}})
    hidden = [index for index, count in enumerate(plotted(law, "m", "SR")["data"]) if count is None]
    assert hidden == [5, 6, 8]


def test_the_change_that_a_coefficient_makes_is_hidden(tmp_path):
    points = [{"at": {"c": c}, "weight": f"1 + {c} * (phi > 160)"} for c in (0, 1)]
    processes = {"S": {"signal": True}, "B": {"polynomial": points}}
    law, _ = study(tmp_path, processes=processes, parameters={"c": {"value": 0, "range": [-1, 1]}})
    assert plotted(law, "phi", "far")["data"] == [None] * 10
    assert None not in plotted(law, "m", "far")["data"]


def test_from_python_and_with_mistakes(two_eras):
    law, frames = two_eras
    code = (
        "import json, tasks; plot = tasks.plot_variable('m', 'SR', bins=10, range=(0, 200));"
        "plot.figure.savefig('a.png'); b = plot.simulation['B'];"
        "print(json.dumps([x.tolist() for x in (b.values(), b.variances(), plot.data.values())]))"
    )
    printed = subprocess.check_output([sys.executable, "-c", code], cwd=law.folder, env=law.environment, text=True)
    values, variances, data = json.loads(printed.splitlines()[-1])
    assert values == pytest.approx(counted(frames, "B", 2))
    assert variances == pytest.approx(counted(frames, "B", 2, power=2))
    assert np.flatnonzero(np.isnan(data)).tolist() == [5, 6]

    assert "one of CR, SR, far" in law.fail("PlotVariable", "--variable", "m")
    assert "--range 5,1" in law.fail("PlotVariable", "--variable", "m", "--range", "5,1")
