"""The section `parameters`, and the processes' scales."""

import numpy as np
import pyhf
import pytest

from analysis.config.loader import from_content
from analysis.errors import AnalysisError
from analysis.inference import ChannelTemplates, Parameter, Rate, Shape, build_workspace, scan_parameter
from analysis.inference.engine.yields import Yields
from analysis.inference.models.reader import read_model
from analysis.inference.models.templates import Subtraction
from analysis.steps.likelihood.blinding import visible_in_signal_regions
from analysis.steps.likelihood.histograms import Histograms
from analysis.steps.likelihood.search import Search
from analysis.steps.scoring.batches import Channel
from tests.inference.asymptotic import upper_limit
from tests.regions import ntuples
from tests.tasks.law_runner import Law

PROCESSES = ["s", "top", "jets"]
YIELDS = np.array([[5.0, 30, 60], [300, 100, 20], [200, 150, 40]])
RATES = [Rate("luminosity", 0.98, 1.02, ["s", "top"]), Rate("jets", 0.9, 1.1, ["jets"])]
KAPPA = Parameter("kappa", 1.0, (0.0, 3.0))


def built(yields=YIELDS, data=None, subtractions=(), **options):
    tilt = yields * [0.03, 0, -0.03]
    shapes = {"tilt": Shape(yields + tilt, yields - tilt, 0 * tilt, 0 * tilt)}
    channel = ChannelTemplates("all", yields, 1e-3 * yields**2, shapes, data=data, subtractions=subtractions)
    return build_workspace([channel], PROCESSES, ["s"], RATES, **options).workspace


def total_at(workspace, **values):
    model = read_model(workspace)
    start = dict(zip(model.names, model.parameters.start, strict=True))
    return Yields(model, np.array(list((start | values).values()))).total()


def configured(parameters, **processes):
    defaults = {"s": {"signal": True}, "top": {}, "jets": {}}
    content = {
        "parameters": parameters,
        "processes": {name: entry | processes.get(name, {}) for name, entry in defaults.items()},
        "classifier": "none",
        "datasets": {"all": {"files": "all.parquet", "process_column": "process", "weight": 1}},
    }
    return from_content(content, "analysis.yaml")


def test_the_interval_of_a_coupling_is_the_root_of_that_of_the_strength():
    data = np.array([520.0, 275, 135])
    strength = scan_parameter(built(data=data), "mu")
    coupling = scan_parameter(built(data=data, parameters=[KAPPA], scales={"s": "kappa**2"}), "kappa")
    expected = np.sqrt([strength.value, strength.low, strength.high])
    assert [coupling.value, coupling.low, coupling.high] == pytest.approx(expected, rel=2e-3)


def test_blind_data_stand_for_the_values():
    parameters = [Parameter("c", 0.5, (-2.0, 2.0)), KAPPA]
    workspace = built(parameters=parameters, scales={"s": "kappa * c**2", "top": "1 + c"})
    assert workspace["observations"][0]["data"] == pytest.approx([0.25, 1.5, 1] @ YIELDS)
    assert total_at(workspace, c=-0.4, kappa=2) == pytest.approx([0.32, 0.6, 1] @ YIELDS)


def test_pyhf_fits_plain_factors_and_refuses_a_formula():
    parameters = [KAPPA, Parameter("norm", 1.2, (0.0, 5.0))]
    workspace = pyhf.Workspace(built(parameters=parameters, scales={"s": "kappa * norm", "top": "norm"}))
    model = workspace.model(measurement_name="norm")
    assert model.config.poi_name == "norm"
    assert model.expected_actualdata(model.config.suggested_init()) == pytest.approx([1.2, 1.2, 1] @ YIELDS)
    with pytest.raises((pyhf.exceptions.InvalidSpecification, pyhf.exceptions.SchemaNotFound)):
        pyhf.Workspace(built(parameters=[KAPPA], scales={"s": "kappa**2"}))


@pytest.mark.parametrize("data", [None, np.array([800.0, 390, 150])])
def test_a_scaled_background_has_the_mc_errors_of_one_that_is_that_large(data):
    held = Parameter("two", 2.0, (2.0, 2.0))
    scaled = built(data=data, parameters=[KAPPA, held], scales={"s": "kappa", "top": "two"})
    larger = built(YIELDS * [[1], [2], [1]], data, parameters=[KAPPA], scales={"s": "kappa"})
    widths = [read_model(workspace).bin_factors.width for workspace in (scaled, larger)]
    assert widths[0] == pytest.approx(widths[1], rel=1e-3)


def test_the_search_has_the_signal_as_predicted():
    coupling = Parameter("kappa", 2.0, (0.0, 3.0))
    search = built(parameters=[coupling], scales={"s": "kappa**2"}, as_search=True)
    assert search["version"] == "1.0.0"
    assert upper_limit(search).expected == pytest.approx(np.array(upper_limit(built()).expected) / 4, rel=1e-3)


def test_declared_strength_and_normalisation_give_the_limit_of_the_short_forms():
    parameters = [Parameter("norm", 1.0, (0.0, 10.0)), Parameter("mu")]
    declared = built(parameters=parameters, scales={"s": "mu", "top": "norm"}, as_search=True)
    assert upper_limit(declared).expected == pytest.approx(upper_limit(built(floating=["top"])).expected, rel=1e-4)


@pytest.mark.parametrize(("scale", "at_value", "at_three"), [("kappa**2 + 1", 2, 10), ("2", 2, 2)])
def test_subtracted_simulation_follows_its_scale(scale, at_value, at_three):
    subtracted = np.array([-6.0, -2, -1])
    subtractions = [Subtraction("jets", "top", subtracted)]
    workspace = built(subtractions=subtractions, parameters=[KAPPA], scales={"s": "kappa", "top": scale})
    expected = [1, at_value, 1] @ YIELDS + (at_value - 1) * subtracted
    assert workspace["observations"][0]["data"] == pytest.approx(expected)
    assert total_at(workspace, kappa=3) == pytest.approx([3, at_three, 1] @ YIELDS + (at_three - 1) * subtracted)


@pytest.mark.parametrize("scale", ["1 + c", "c**2"])
def test_a_background_that_depends_on_a_parameter_is_blinded(scale):
    sums = Histograms(np.array([[10, 0, 0], [0, 20, 0], [100, 100, 100.0]]), np.ones((3, 3)), np.zeros(3))
    channel = Channel("", "")
    search = Search(configured({"c": {"value": 0}}, top={"scale": scale}), [channel])
    assert visible_in_signal_regions(search, {channel: sums}, 0.01)[channel].tolist() == [False, False, True]
    assert search.background(sums)[0].tolist() == [100, 100 if scale == "c**2" else 120, 100]


def test_a_scale_may_name_mu_without_declaring_it():
    config = configured({}, top={"scale": "1 + 0.1*mu^2"})
    assert list(config.parameters) == ["mu"]
    assert [process.scale for process in config.processes.values()] == ["mu", "1 + 0.1 * mu ** 2", None]


@pytest.mark.parametrize(
    ("parameters", "signal", "message"),
    [
        ({"kappa": {}}, {"scale": "kapa**2"}, "processes.s.scale: unknown .* 'kapa'.*kappa"),
        ({"kappa": {}}, {}, "parameters.kappa: no process depends on it"),
        ({"kappa": {}}, {"scale": "kappa > 1"}, "a scale may hold numbers"),
        ({"c": {"range": [2, 3]}}, {"scale": "c"}, "parameters.c.range: it must hold the parameter's value, 1"),
        ({"c": {"range": [3, -3]}}, {"scale": "c"}, "the lower end first"),
        ({"c W": {}}, {"scale": "`c W`"}, "letters, digits"),
        ({"norm_s": {}}, {"scale": "norm_s", "norm_uncertainty": 0.1}, "another parameter of this name"),
    ],
)
def test_mistakes(parameters, signal, message):
    with pytest.raises(AnalysisError, match=message):
        configured(parameters, s=signal)


def test_a_scale_that_is_no_number_at_the_values_is_refused():
    with pytest.raises(AnalysisError, match="is no number at c = 0"):
        built(parameters=[Parameter("c", 0.0, (-1.0, 1.0))], scales={"s": "1 / c"})


@pytest.mark.slow
def test_a_coupling_among_regions(tmp_path):
    law = Law(tmp_path)
    processes = {"S": {"signal": True, "scale": "kappa**2"}, "A": {"floating": True}, "B": {"scale": "1 + c"}}
    parameters = {"kappa": {"value": 2, "range": [0, 5]}, "c": {"value": 0.25, "range": [-1, 1]}}
    changes = {"parameters": parameters, "processes": processes, "fit": {"expected_from": "control_fit"}}
    law.write(ntuples.configuration(**changes))
    simulation = ntuples.simulation(0)
    simulation.to_parquet(law.folder / "simulation.parquet")
    ntuples.collisions(1, [9, 0.8, 1.25]).to_parquet(law.folder / "data.parquet")

    blind = law.result("FitParameters")
    assert [blind["values"]["kappa"], blind["values"]["c"]] == pytest.approx([2, 0.25], abs=0.06)
    assert blind["values"]["mu_A"] == pytest.approx(0.8, abs=0.1)
    fitted = law.result("FitParameters", "--unblind")
    for name, truth in {"kappa": 3, "c": 0.25, "mu_A": 0.8}.items():
        assert abs(fitted["values"][name] - truth) < 3 * fitted["errors"][name] < 0.5

    in_main = simulation[simulation.region == "main"].groupby("process").weight.sum()
    (main,) = (region for region in law.result("SummariseYields")["regions"] if region["name"] == "main")
    before = {name: estimate["value"] for name, estimate in main["before"]["processes"].items()}
    assert before == pytest.approx({"S": 4 * in_main.S, "A": in_main.A, "B": 1.25 * in_main.B})
    assert law.result("FitSignalStrength", "--unblind")["mu"] == pytest.approx(9 / 4, abs=0.4)
