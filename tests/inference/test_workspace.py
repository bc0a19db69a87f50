import dataclasses
import json

import numpy as np
import pyhf
import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st
from pyhf.cli import cli

from analysis.errors import AnalysisError
from analysis.inference import ChannelTemplates, Rate, Shape, best_fit, build_workspace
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


def test_a_negative_yield_stays_and_keeps_its_variance():
    built = build()
    assert built.workspace["channels"][0]["samples"][2]["data"] == [2, -1.5]
    assert modifiers(built.workspace, "fakes") == {("staterror", "staterror_SR"): [0.5, 0.5]}
    assert built.workspace["observations"] == [{"name": "SR", "data": [22, 3.5]}]


def test_without_mc_statistics():
    assert modifiers(build(mc_statistics=False).workspace, "top") == {}


def at_one_sigma(workspace, sample, name):
    """The yields of one sample at -1 and +1 sigma, by pyhf."""
    model = pyhf.Workspace(workspace).model()
    sides = []
    for value in (-1, 1):
        values = model.config.suggested_init()
        values[model.config.par_slice(name).start] = value
        by_sample = model.main_model.expected_data(np.array(values), return_by_sample=True)
        sides.append(by_sample[model.config.samples.index(sample)])
    return np.array(sides)


@pytest.mark.parametrize("fakes", [[2, -1.5], [2, -2], [-2, -1], [0, 0], [9, -1]])
@pytest.mark.parametrize("change", [[[0, -0.7], [0, 0.5]], [[-30, 0], [1, 0]]])
def test_a_variation_changes_only_its_own_bins_whatever_their_signs(fakes, change):
    yields = np.array([[1.0, 3.0], [50.0, 5.0], fakes])
    down, up = np.array([yields, yields])
    down[2], up[2] = yields[2] + change
    shapes = {"scale": Shape(up, down, 0 * up, 0 * up)}
    workspace = build(dataclasses.replace(CHANNEL, yields=yields, shapes=shapes)).workspace
    assert at_one_sigma(workspace, "fakes", "scale") == pytest.approx(yields[2] + change)
    assert list(modifiers(workspace, "top")) == [("staterror", "staterror_SR")]


def test_a_shape_is_a_log_normal_rate_and_a_shape_that_keeps_the_total():
    factors = np.array([[1.3, 1.3], [1.1, 1.6], [1, 1]])
    shapes = {"x": Shape(YIELDS * factors, YIELDS / factors, 0 * YIELDS, 0 * YIELDS)}
    workspace = build(dataclasses.replace(CHANNEL, shapes=shapes), mc_statistics=False).workspace
    assert modifiers(workspace, "signal") == {
        ("normfactor", "mu"): None,
        ("normsys", "x"): {"lo": pytest.approx(1 / 1.3), "hi": pytest.approx(1.3)},
    }
    top = modifiers(workspace, "top")
    assert top["normsys", "x"]["hi"] == pytest.approx(30 / 25)
    assert [sum(side) for side in top["histosys", "x"].values()] == pytest.approx([25, 25])


@pytest.mark.parametrize(
    "yields",
    [
        [[10, 40, 150], [900, 400, 200], [40, -20, -75]],
        [[60, 20, -50], [1000] * 3, [0] * 3],
        [[-9, -40, -80], [900] * 3, [9] * 3],
    ],
    ids=["negative interference", "peak and dip", "deficit"],
)
def test_the_simulation_as_data_gives_a_strength_of_one(yields):
    yields = np.array(yields, float)
    channel = ChannelTemplates("SR", yields, np.abs(yields) / 10, data=yields.sum(axis=0))
    assert best_fit(build(channel, rates=[Rate("a", 0.9, 1.1, ["top"])]).workspace).mu == pytest.approx(1, abs=1e-3)


@given(st.integers(0, 10_000), st.booleans())
def test_a_shift_changes_each_total_as_it_does_unbinned(seed, smooth):
    """Few events with negative weights, so that many move into bins where their process is empty or negative."""
    rng = np.random.default_rng(seed)
    process, weight, x = np.arange(600) % 3, rng.choice([1, -1], 600, p=[0.85, 0.15]), rng.random(600)

    def fill(x, weight):
        return np.histogram2d(process, x, [np.arange(4), np.linspace(0.1, 1.2, 121)], weights=weight)[0]

    nominal, up, down, variances = fill(x, weight), fill(x * 1.2, weight), fill(x * 0.8, weight), fill(x, weight**2)
    for yields in (nominal, up, down):
        yields[1] += 10  # keeps each bin's background positive
    channel = ChannelTemplates("SR", nominal, variances, {"x": Shape(up, down, variances, variances)})
    workspace = build(channel, smooth_shapes=smooth).workspace
    for row, process in enumerate(PROCESSES):
        rate = modifiers(workspace, process).get(("normsys", "x"), {"lo": 1, "hi": 1})
        shape = modifiers(workspace, process)["histosys", "x"]
        assert rate["hi"] * sum(shape["hi_data"]) == pytest.approx(up[row].sum())
        assert rate["lo"] * sum(shape["lo_data"]) == pytest.approx(down[row].sum())


def test_an_empty_bin_changes_nothing():
    wider = ChannelTemplates("SR", np.column_stack([YIELDS, [0, 0.2, -0.2]]), np.full((3, 3), 0.25))
    assert upper_limit(build(wider).workspace).expected == pytest.approx(upper_limit(build().workspace).expected)


@pytest.mark.parametrize("factor", [0.003, 0.5, 2, 130, 1e6])
def test_nothing_depends_on_the_nominal_size_of_a_floating_process(factor):
    """Its range never binds, and its MC error follows its fitted size."""
    yields = np.array([[0.0, 5, 20], [4000, 300, 100], [100, 200, 100]])
    variances = yields**2 / [[1000], [50], [200]]

    def results(scale):
        channel = ChannelTemplates("SR", yields * scale, variances * scale**2, data=yields[1:].sum(axis=0))
        workspace = build(channel, floating=["top"]).workspace
        return upper_limit(workspace).expected[2], best_fit(workspace).mu

    assert results(np.array([[1], [1 / factor], [1]])) == pytest.approx(results(np.ones((3, 1))), rel=3e-3, abs=3e-3)


def test_pyhf_takes_the_mc_errors_of_the_first_fit():
    yields = np.array([[0.0, 5, 20], [2000, 150, 50], [100, 200, 100]])
    channel = ChannelTemplates("SR", yields, yields**2 / [[1000], [50], [200]], data=np.array([4100.0, 510, 205]))
    workspace = build(channel, floating=["top"]).workspace
    model = pyhf.Workspace(workspace).model()
    theirs = pyhf.infer.hypotest(1.0, pyhf.Workspace(workspace).data(model), model)
    assert cls(workspace).observed == pytest.approx(theirs, abs=1e-3)
    assert model.config.param_set("staterror_SR").sigmas[2] == pytest.approx(
        np.hypot(200**0.5, 50**0.5) / 200, rel=0.02
    )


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
        ({"channel": dataclasses.replace(CHANNEL, yields=YIELDS * [[1], [1], [4]])}, "bin 1: all backgrounds .* -1"),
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


def test_a_factor_on_a_process_whose_bins_cancel_is_a_rate():
    yields = np.array([[1.0, 3.0], [20.0, 5.0], [2.0, -2.0]])
    shapes = {"x": Shape(yields * 1.3, yields * 0.8, 0 * yields, 0 * yields)}
    workspace = build(dataclasses.replace(CHANNEL, yields=yields, shapes=shapes), mc_statistics=False).workspace
    assert modifiers(workspace, "fakes") == {("normsys", "x"): pytest.approx({"lo": 0.8, "hi": 1.3})}
