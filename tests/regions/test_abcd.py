"""Free factors for single bins: the ABCD method and transfer factors."""

import numpy as np
import pandas as pd
import pytest
import yaml

from analysis.config.loader import from_content
from analysis.errors import AnalysisError
from analysis.inference import ChannelTemplates, Floating, Rate, Shape, build_workspace, fit_parameters
from tests.inference.asymptotic import upper_limit

EDGES = [0, 1, 2, 3]
COUNTS = {"a": [75, 41, 30], "b": [620, 310, 60], "c": [210, 100, 40], "d": [1900, 1100, 300]}
TOP = {"a": [10, 6, 2], "b": [20, 10, 10]}
SIGNAL = {"a": [1, 5, 20]}
ONE_RATIO = {"c": {"control": True}, "d": {"control": True}}


def configuration(regions=None, **changes):
    binned = {"variable": "x", "edges": EDGES}
    content = {
        "processes": {"signal": {"signal": True}, "top": {}, "QCD": {"abcd": list("abcd")}},
        "classifier": "none",
        "selection": {"channels": {name: f"region == '{name}'" for name in "abcd"}},
        "regions": {"a": binned} | {name: binned | {"control": True} for name in "bcd"} | (regions or {}),
        "datasets": {
            "simulation": {"files": "simulation.parquet", "process_column": "process", "weight": 0.01},
            "data": {"files": "data.parquet", "data": True},
        },
        "fit": {"mc_statistics": False},
    }
    return content | changes


def events(counts, per_count=1):
    parts = []
    for region, in_bins in counts.items():
        parts.append(pd.DataFrame({"region": region, "x": np.repeat([0.5, 1.5, 2.5], per_count * np.array(in_bins))}))
    return pd.concat(parts, ignore_index=True)


def write_study(law, content, **simulated):
    law.write(yaml.safe_dump(content, sort_keys=False))
    processes = {"signal": SIGNAL, "top": TOP, **simulated}
    simulation = [events(counts, 100).assign(process=name) for name, counts in processes.items()]
    pd.concat(simulation, ignore_index=True).to_parquet(law.folder / "simulation.parquet")
    data = events(COUNTS)
    data.assign(run=1, event=np.arange(len(data))).to_parquet(law.folder / "data.parquet")


def test_factors_of_single_bins_are_those_of_channels_with_one_bin():
    yields = np.array([[[5.0, 20], [100, 30], [20, 10]], [[0, 0], [800, 200], [50, 20]]])
    data = np.array([[130.0, 50], [900, 190]])
    processes = ["s", "w", "top"]
    rates = [Rate("transfer", 0.95, 1.05, ["w"]), Rate("top", 0.9, 1.1, ["top"])]

    def channel(name, nominal, counts):
        varied = nominal * [[1], [1.02], [1]]
        shapes = {"scale": Shape(varied, nominal**2 / np.where(varied, varied, 1), 0 * nominal, 0 * nominal)}
        return ChannelTemplates(name, nominal, 0.1 * nominal * [[0], [1], [1]], shapes, data=counts)

    whole = [channel(name, yields[index], data[index]) for index, name in enumerate(["signal", "control"])]
    by_bin = [Floating(f"w{number}", ["w"], bin=number) for number in range(2)]
    apart = []
    by_channel = []
    for number in range(2):
        names = [f"signal{number}", f"control{number}"]
        apart += [channel(name, yields[i][:, [number]], data[i][[number]]) for i, name in enumerate(names)]
        by_channel.append(Floating(f"w{number}", ["w"], names))

    ours = build_workspace(whole, processes, ["s"], rates, by_bin).workspace
    reference = build_workspace(apart, processes, ["s"], rates, by_channel).workspace
    assert upper_limit(ours).observed == pytest.approx(upper_limit(reference).observed, rel=1e-3)
    assert fit_parameters(ours).errors["w1"] == pytest.approx(fit_parameters(reference).errors["w1"], rel=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("one_ratio", [False, True])
def test_the_estimate_and_its_error_have_the_closed_form(law, one_ratio):
    write_study(law, configuration(ONE_RATIO if one_ratio else None))
    b, c, d = (np.array(COUNTS[name], float) for name in "bcd")
    if one_ratio:
        c, d = c.sum(), d.sum()
    estimate = (b - TOP["b"]) * c / d
    error = estimate * np.sqrt(b / (b - TOP["b"]) ** 2 + 1 / c + 1 / d)

    after = law.result("FitRegions")["channels"]["a"]["after"]
    assert after["samples"]["QCD"] == pytest.approx(estimate, rel=1e-3)
    assert after["total_error"] == pytest.approx(error, rel=1e-2)
    assert law.result("BuildHistograms")["observations"][0]["data"] == pytest.approx(estimate + TOP["a"])


@pytest.mark.slow
def test_a_transfer_factor_carries_each_bin_of_the_control_region(law):
    simulated = {"a": [50, 30, 20], "b": [500, 200, 100]}
    processes = {"signal": {"signal": True}, "top": {}, "QCD": {"transfer": ["a", "b"]}}
    content = configuration(processes=processes, plots={"variables": {"x": {"edges": [0, 3]}}})
    del content["selection"]["channels"]["c"], content["selection"]["channels"]["d"]
    del content["regions"]["c"], content["regions"]["d"]
    write_study(law, content, QCD=simulated)

    measured = np.subtract(COUNTS["b"], TOP["b"])
    expected = measured * simulated["a"] / simulated["b"]
    assert law.result("FitRegions")["channels"]["a"]["after"]["samples"]["QCD"] == pytest.approx(expected, rel=1e-3)
    (in_b,) = (region for region in law.result("CompareDistributions")["regions"] if region["name"] == "b")
    assert in_b["variables"][0]["after"]["yields"]["QCD"] == pytest.approx([measured.sum()], rel=1e-3)


@pytest.mark.parametrize(
    ("regions", "message"),
    [
        ({"a": {}}, "QCD.abcd: 'a' has learned bins"),
        ({"b": {"control": True}}, "'a' and 'b' need as many bins, and have 3 and 1"),
        ({"d": {"control": True}}, "'c' and 'd' need as many bins"),
        (ONE_RATIO | {"c": {"k": 1}}, "shows the data of 'c', so give that region 'control: true'"),
    ],
)
def test_mistakes(regions, message):
    with pytest.raises(AnalysisError, match=message):
        from_content(configuration(regions), "analysis.yaml")
