import dataclasses
import json

import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st
from pyhf.cli import cli

from analysis.errors import AnalysisError
from analysis.inference import ChannelTemplates, Rate, Shape, build_workspace
from tests.inference.asymptotic import cls, upper_limit
from tests.inference.models import ODD, ODD_PROCESSES, odd_workspace, search_workspace

YIELDS = np.array([[1.0, 3.0], [20.0, 5.0], [2.0, -1.5]])
CHANNEL = ChannelTemplates("SR", YIELDS, np.full((3, 2), 0.25))
PROCESSES = ["signal", "top", "fakes"]


def build(channel=CHANNEL, signals=("signal",), **options):
    return build_workspace([channel], PROCESSES, signals, **options)


def modifiers(workspace, sample, channel=0):
    (found,) = [entry for entry in workspace["channels"][channel]["samples"] if entry["name"] == sample]
    return {(modifier["type"], modifier["name"]): modifier["data"] for modifier in found["modifiers"]}


def test_negative_yield_becomes_zero_and_keeps_its_variance():
    built = build()
    assert built.added_yield == {"signal": 0, "top": 0, "fakes": 1.5}
    assert built.workspace["channels"][0]["samples"][2]["data"] == [2, 0]
    assert modifiers(built.workspace, "fakes") == {("staterror", "staterror_SR"): [0.5, 0.5]}
    assert built.workspace["observations"] == [{"name": "SR", "data": [22, 5]}]


def test_without_mc_statistics():
    assert modifiers(build(mc_statistics=False).workspace, "top") == {}


def test_variations_are_never_negative_and_only_on_the_processes_that_change():
    up, down, quiet = YIELDS.copy(), YIELDS.copy(), np.zeros((3, 2))
    up[2], down[2] = [3, 1], [-30, -30]
    workspace = build(dataclasses.replace(CHANNEL, shapes={"scale": Shape(up, down, quiet, quiet)})).workspace
    assert modifiers(workspace, "fakes")["histosys", "scale"]["lo_data"] == [0, 0]
    assert ("histosys", "scale") not in modifiers(workspace, "top")


@given(st.integers(0, 10_000), st.booleans())
def test_a_shift_changes_each_total_as_it_does_unbinned(seed, smooth):
    """Few events with negative weights, so that many move into bins where their process is empty or negative."""
    rng = np.random.default_rng(seed)
    process, weight, x = np.arange(600) % 3, rng.choice([1, -1], 600, p=[0.85, 0.15]), rng.random(600)

    def fill(x, weight):
        return np.histogram2d(process, x, [np.arange(4), np.linspace(0.1, 1.2, 121)], weights=weight)[0]

    nominal, up, down, variances = fill(x, weight), fill(x * 1.2, weight), fill(x * 0.8, weight), fill(x, weight**2)
    channel = ChannelTemplates("SR", nominal, variances, {"x": Shape(up, down, variances, variances)})
    workspace = build(channel, smooth_shapes=smooth).workspace
    for row, sample in enumerate(workspace["channels"][0]["samples"]):
        shape = modifiers(workspace, sample["name"])["histosys", "x"]
        for template, varied in ((shape["hi_data"], up), (shape["lo_data"], down)):
            assert sum(template) / sum(sample["data"]) == pytest.approx(varied[row].sum() / nominal[row].sum())


def test_bin_whose_yields_are_all_negative_changes_nothing():
    wider = ChannelTemplates("SR", np.column_stack([YIELDS, [0, -0.2, -0.3]]), np.full((3, 3), 0.25))
    assert upper_limit(build(wider).workspace).expected == pytest.approx(upper_limit(build().workspace).expected)


def test_rates_reach_their_processes_and_channels():
    rates = [Rate("a", 0.9, 1.2, ["top"]), Rate("a", 0.5, 2, ["top"], ["CR"]), Rate("b", 0.8, 1.1, ["fakes"], ["CR"])]
    channels = [CHANNEL, dataclasses.replace(CHANNEL, name="CR")]
    workspace = build_workspace(channels, PROCESSES, ["signal"], rates, mc_statistics=False).workspace
    assert modifiers(workspace, "top") == {("normsys", "a"): {"lo": 0.9, "hi": 1.2}}
    assert modifiers(workspace, "top", 1) == {("normsys", "a"): {"lo": 0.45, "hi": 2.4}}
    assert (modifiers(workspace, "fakes"), list(modifiers(workspace, "fakes", 1))) == ({}, [("normsys", "b")])


def test_pyhf_command_reads_it_with_any_names_and_absent_processes(tmp_path):
    workspace = odd_workspace()
    assert [sample["name"] for sample in workspace["channels"][1]["samples"]] == ODD_PROCESSES[2:]
    assert ("normfactor", f"mu_{ODD}") in modifiers(workspace, ODD)
    (tmp_path / "workspace.json").write_text(json.dumps(workspace))
    theirs, ours = json.loads(CliRunner().invoke(cli, ["cls", str(tmp_path / "workspace.json")]).stdout), cls(workspace)
    assert [ours.observed, *ours.expected] == pytest.approx([theirs["CLs_obs"], *theirs["CLs_exp"]], abs=2e-4)


@pytest.mark.parametrize(
    "workspace",
    [
        search_workspace(1),
        search_workspace(250, shapes=3),
        search_workspace(25, mu=3000),
        build_workspace(
            [ChannelTemplates("SR", np.array([[0.005], [28]]), np.array([[0], [25]]))], "sb", "s"
        ).workspace,
    ],
)
def test_mu_is_bounded_well_above_the_limits(workspace):
    limit = upper_limit(workspace)
    ((_, bound),) = workspace["measurements"][0]["config"]["parameters"][0]["bounds"]
    assert bound > 2 * max(limit.expected[4], limit.observed)


@pytest.mark.parametrize(
    "options, message",
    [
        ({"signals": []}, "no signal"),
        ({"channel": dataclasses.replace(CHANNEL, yields=YIELDS * [[0], [1], [1]])}, "no signal"),
        ({"signals": ["Signal"]}, "did you mean 'signal'"),
        ({"floating": ["signal"]}, "'signal' is used 2 times"),
        ({"rates": [Rate("a", 0, 2, ["top"])]}, "'a'.*must be positive"),
        ({"rates": [Rate("a", 1, 2, ["top"], ["CR"])]}, "'CR' is unknown"),
        ({"rates": [Rate("mu", 1, 2, ["top"])]}, "'mu'.*choose another"),
        ({"channel": dataclasses.replace(CHANNEL, yields=YIELDS * np.nan)}, "'SR': yields must be finite"),
        ({"channel": dataclasses.replace(CHANNEL, data=np.ones(3))}, r"data .* shape \(2,\)"),
        ({"channel": ChannelTemplates("SR", YIELDS * [1, 0], 0 * YIELDS, data=np.ones(2))}, "'SR', bin 1: 1 events"),
    ],
)
def test_refused_with_a_reason(options, message):
    with pytest.raises(AnalysisError, match=message):
        build(**options)
