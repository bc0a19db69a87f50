import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from analysis.binning.fixed_bins import FixedBins
from analysis.errors import AnalysisError
from analysis.inference import best_fit, upper_limit
from analysis.steps.likelihood.histograms import Histograms
from analysis.steps.likelihood.search import Filled, Search
from analysis.systematics import shape_systematics
from analysis.systematics.components import completed
from analysis.systematics.reading import listed_systematics
from tests.events.helpers import configure, vary
from tests.inference.sides import sides_of
from tests.systematics.test_uncertainties import CHANNELS, analysis

X = np.linspace(-1, 1, 8)
YIELDS = np.array([30 * (1 + X) ** 2, 4000 * (1.2 - X), 1000 + 0 * X])
BINS = FixedBins(tuple(range(9)))


def search_and_sums(factors, signal_scale=1, **entry):
    """Each member multiplies the yields by its factors, the same in all channels."""
    yields = YIELDS * [[signal_scale], [1], [1]]
    changes = {f"x:{number}": yields * (factor - 1) for number, factor in enumerate(factors, 1)}
    if "weight" in entry:
        changes = dict(zip(("x:up", "x:down"), changes.values(), strict=True))
    sums = Histograms(yields, 0 * yields, np.zeros(8), changes, dict.fromkeys(changes, 0 * yields))
    entry = {key: f"w[0:{len(factors)}]" if value == "all" else value for key, value in entry.items()}
    return Search(analysis(uncertainties={"x": entry}), CHANNELS), sums


def workspace_of(factors, data=None, **entry):
    search, sums = search_and_sums(factors, **entry)
    sums.data = sums.data if data is None else data
    return search.workspace(dict.fromkeys(CHANNELS, Filled(sums, BINS)), unblind=data is not None).workspace


def random_factors(seed, members):
    """Three smooth functions of the bins, mixed at random."""
    rng = np.random.default_rng(seed)
    return 1 + rng.normal(0, 0.05 / members**0.5, (members, 3)) @ np.array([1 + 0 * X, X, X**2])


@given(seed=st.integers(0, 1000), members=st.integers(5, 40), kind=st.sampled_from(["hessian", "replicas"]))
def test_a_few_components_have_the_covariance_of_the_set(seed, members, kind):
    factors = random_factors(seed, members)
    top = workspace_of(factors, **{kind: "all"})["channels"][0]["samples"][1]
    changes = np.array([sides["hi_data"] for sides in sides_of(top).values()]) - YIELDS[1]
    deviations = YIELDS[1] * (factors - 1)
    covariance = deviations.T @ deviations if kind == "hessian" else np.cov(deviations.T)
    assert len(changes) <= 3
    # What is left out is below a tenth of the data's error, which is under 100 events.
    np.testing.assert_allclose(changes.T @ changes, covariance, atol=(0.1 * 100) ** 2)


@pytest.mark.parametrize("kind", ["envelope", "hessian"])
@pytest.mark.parametrize("member", range(4))
def test_data_that_follow_a_member_show_no_signal(kind, member):
    factors = np.array([1 + 0.1 * X, 1 - 0.08 * X, 1.05 - 0.1 * X**2, 0.97 + 0.1 * X**3])
    fit = best_fit(workspace_of(factors, YIELDS[1:].sum(axis=0) * factors[member], **{kind: "all"}))
    # The member costs 1 / 2 for each component at most, which bounds how much better a signal can fit.
    assert abs(fit.mu) < 0.5 * (fit.high - fit.mu)


@pytest.mark.parametrize("shape_only", [False, True])
def test_an_envelope_of_two_opposite_members_is_a_weight(shape_only):
    factors = np.array([1 + 0.1 * X, 1 - 0.1 * X])
    listed = workspace_of(factors, envelope="all", shape_only=shape_only)
    paired = workspace_of(factors, weight={"up": "a", "down": "b"}, shape_only=shape_only)
    limits = [upper_limit(workspace, calculator="asymptotic").expected[2] for workspace in (listed, paired)]
    assert limits[0] == pytest.approx(limits[1], rel=0.01)


def test_an_envelope_reaches_as_far_as_its_members_on_each_side():
    top = workspace_of([1.3, 1.1, 0.9], envelope="all")["channels"][0]["samples"][1]
    assert top["modifiers"][0] == {"name": "x", "type": "normsys", "data": pytest.approx({"lo": 0.9, "hi": 1.3})}


def test_the_components_do_not_depend_on_the_size_of_the_signal():
    factors = 1 + np.random.default_rng(0).normal(0, 0.01, (6, 3, 8))
    found = []
    for scale in (1, 1e4):
        search, sums = search_and_sums(factors, scale, hessian="all")
        found.append(search.components(dict.fromkeys(CHANNELS, sums))["x"])
    np.testing.assert_allclose(*found, atol=1e-9)


def test_other_bins_get_the_components_that_the_fit_left_out():
    search, sums = search_and_sums(random_factors(0, 12), hessian="all")
    kept = search.components(dict.fromkeys(CHANNELS, sums))
    every = completed(kept)["x"]
    np.testing.assert_allclose(every @ every.T, np.eye(12), atol=1e-12)
    np.testing.assert_equal(every[: len(kept["x"])], kept["x"])


@pytest.mark.parametrize("kind", ["envelope", "hessian", "replicas"])
def test_bin_by_bin(kind):
    factors = random_factors(1, 7)
    change = YIELDS[1] * (factors - 1)
    size = np.linalg.norm(change, axis=0) if kind == "hessian" else change.std(axis=0, ddof=1)
    up, down = (change.max(axis=0).clip(min=0), change.min(axis=0).clip(max=0)) if kind == "envelope" else (size, -size)
    top = workspace_of(factors, bin_by_bin=True, **{kind: "all"})["channels"][0]["samples"][1]
    expected = {"hi_data": pytest.approx(YIELDS[1] + up), "lo_data": pytest.approx(YIELDS[1] + down)}
    assert sides_of(top) == {"x": expected}


def test_a_set_around_another_value_than_one_is_refused():
    with pytest.raises(AnalysisError, match=r"uncertainties.x: all members scale 'S' by about 0.5; divide"):
        workspace_of(0.5 * random_factors(0, 20), hessian="all")


def test_nanoaods_weights_are_relative_to_their_central_member(tmp_path):
    scales = [[2.2, 0, 0, 0, 2, 0, 0, 0, 1.6], [1.1, 0, 0, 0, 7, 0, 0, 0.8]]  # of eight, none is the central one
    pdf = [[0.5, 0.51, 0.48], [2, 2.2, 1.9]]
    pq.write_table(pa.table({"x": [1, 1], "LHEPdfWeight": pdf, "LHEScaleWeight": scales}), tmp_path / "a.parquet")
    lists = {
        "pdf": {"hessian": "LHEPdfWeight[1:3]"},
        "scale": {"envelope": ["LHEScaleWeight[0]", "LHEScaleWeight[-1]"]},
    }
    dataset = {"files": "a.parquet", "weight": 1}
    found = vary(configure(tmp_path, dataset, selection={"features": "x"}, uncertainties=lists))
    factors = [found[name].weight for name in ("pdf:1", "pdf:2", "scale:1", "scale:2")]
    np.testing.assert_allclose(factors, [[1.02, 1.1], [0.96, 0.95], [1.1, 1.1], [0.8, 0.8]], rtol=1e-6)


def listed(folder, **uncertainties):
    (folder / "a.csv").write_text("x,a,b,c\n1,1.1,0.8,1.3\n2,0.9,1.2,1\n")
    dataset = {"files": "a.csv", "weight": "x"}
    return configure(folder, dataset, selection={"features": "x"}, uncertainties=uncertainties)


@pytest.mark.parametrize(("kind", "divisor"), [("hessian", 1), ("replicas", 3)])
def test_separate_members_have_the_covariance_of_the_set(tmp_path, kind, divisor):
    config = listed(tmp_path, pdf={kind: ["a", "b", "c"], "separate": True})
    assert list(shape_systematics(config)) == ["pdf_1", "pdf_2", "pdf_3"]
    found = vary(config)
    changes = np.array([found[f"pdf_{number}:up"].weight - found["nominal"].weight for number in (1, 2, 3)])
    members = np.array([[0.1, -0.2], [-0.2, 0.4], [0.3, 0]])
    np.testing.assert_allclose(changes.T @ changes, members.T @ members / divisor)


def test_a_range_stands_for_its_elements(tmp_path):
    config = listed(tmp_path, pdf={"replicas": "w[1:4] / w[0]"})
    assert listed_systematics(config)[0].members == ["w[1] / w[0]", "w[2] / w[0]", "w[3] / w[0]"]


@pytest.mark.parametrize(
    ("uncertainties", "message"),
    [
        ({"pdf": {"hessian": "w[1:]"}}, "one range with both ends"),
        ({"pdf": {"hessian": "w[0:99999999999]"}}, "at most 1000"),
        ({"pdf": {"envelope": ["a"]}}, "at least 2"),
        ({"pdf": {"envelope": ["a", "b"], "separate": True}}, "option of 'hessian', 'replicas'"),
        ({"pdf": {"hessian": ["a", "b"], "separate": True, "bin_by_bin": True}}, "either"),
        ({"pdf_2": {"rate": 0.1}, "pdf": {"envelope": ["a", "b"]}}, "two .* named 'pdf_2'"),
        ({"pdf": {"envelope": ["a", "b"], "rate": 0.1}}, "exactly one of"),
        ({"pdf_2": {"rate": 0.1}, "pdf": {"hessian": ["a", "b"], "separate": True}}, "two .* named 'pdf_2'"),
    ],
)
def test_mistakes(tmp_path, uncertainties, message):
    with pytest.raises(AnalysisError, match=message):
        listed(tmp_path, **uncertainties)


def test_a_component_that_is_one_member_has_the_noise_of_that_weight_when_mirrored():
    change, variances = YIELDS * 0.1 * X, YIELDS / 10
    noise = variances * ((0.1 * X) ** 2 + 0.05**2)  # the events' factors also scatter by 5%
    changes, noises = (
        {"x:1": change, "x:2": 0 * change, "y:up": change},
        {"x:1": noise, "x:2": 0 * noise, "y:up": noise},
    )
    sums = Histograms(YIELDS, variances, np.zeros(8), changes, noises)
    search = Search(analysis(uncertainties={"x": {"hessian": ["a", "b"]}, "y": {"weight": {"up": "a"}}}), CHANNELS)
    shapes = search.nuisances.shapes_in(CHANNELS[0], sums, search.components({CHANNELS[0]: sums}))
    assert shapes["x"].up_noise + shapes["x"].down_noise == pytest.approx(shapes["y"].up_noise + shapes["y"].down_noise)
