import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from analysis.errors import AnalysisError
from analysis.events.variations import shape_uncertainties
from analysis.study.weight_lists import combined
from tests.events.helpers import configure, vary


@given(seed=st.integers(0, 1000), members=st.integers(2, 20))
def test_members_are_combined_bin_by_bin(seed, members):
    rng = np.random.default_rng(seed)
    change, noise = rng.normal(0.5, 1, (members, 2, 3)), rng.random((members, 2, 3))
    change[:, 0, 0] = 0
    envelope, hessian, replicas = (combined(kind, change, noise) for kind in ("envelope", "hessian", "replicas"))
    np.testing.assert_equal(envelope[0], [change.max(0).clip(min=0), change.min(0).clip(max=0)])
    assert envelope[1][0, 1, 2] == (noise[change[:, 1, 2].argmax(), 1, 2] if change[:, 1, 2].max() > 0 else 0)
    for (sides, _), size in ((hessian, np.linalg.norm(change, axis=0)), (replicas, change.std(0, ddof=1))):
        np.testing.assert_allclose(sides, [size, -size])


@pytest.mark.parametrize("kind", ["envelope", "hessian", "replicas"])
def test_the_noise_is_that_of_resampled_members(kind):
    change, noise = np.array([[3.0], [-4], [1]]), np.array([[0.01], [0.04], [0.02]])
    draws = np.random.default_rng(0).normal(change, np.sqrt(noise), (3, 20_000))
    spread = combined(kind, draws, np.zeros_like(draws))[0].var(axis=1)
    assert combined(kind, change, noise)[1][:, 0] == pytest.approx(spread, rel=0.05)


def listed(folder, **uncertainties):
    (folder / "a.csv").write_text("x,a,b,c\n1,1.1,0.8,1.3\n2,0.9,1.2,1\n")
    dataset = {"files": "a.csv", "weight": "x"}
    return configure(folder, dataset, selection={"features": "x"}, uncertainties=uncertainties)


@pytest.mark.parametrize(("kind", "divisor"), [("hessian", 1), ("replicas", 3)])
def test_separate_members_have_the_covariance_of_the_set(tmp_path, kind, divisor):
    config = listed(tmp_path, pdf={kind: ["a", "b", "c"], "separate": True})
    assert list(shape_uncertainties(config)) == ["pdf_1", "pdf_2", "pdf_3"]
    found = vary(config)
    changes = np.array([found[f"pdf_{number}:up"].weight - found["nominal"].weight for number in (1, 2, 3)])
    members = np.array([[0.1, -0.2], [-0.2, 0.4], [0.3, 0]])
    np.testing.assert_allclose(changes.T @ changes, members.T @ members / divisor)


def test_a_range_stands_for_its_elements(tmp_path):
    config = listed(tmp_path, pdf={"replicas": "w[1:4] / w[0]"})
    assert config.uncertainties["pdf"].members == ["w[1] / w[0]", "w[2] / w[0]", "w[3] / w[0]"]


@pytest.mark.parametrize(
    ("uncertainties", "message"),
    [
        ({"pdf": {"hessian": "w[1:]"}}, "one range with both ends"),
        ({"pdf": {"hessian": "w[0:99999999999]"}}, "at most 1000"),
        ({"pdf": {"envelope": ["a"]}}, "at least 2"),
        ({"pdf": {"envelope": ["a", "b"], "separate": True}}, "only 'hessian' and 'replicas'"),
        ({"pdf": {"envelope": ["a", "b"], "rate": 0.1}}, "exactly one of"),
        ({"pdf_2": {"rate": 0.1}, "pdf": {"hessian": ["a", "b"], "separate": True}}, "two .* named 'pdf_2'"),
    ],
)
def test_mistakes(tmp_path, uncertainties, message):
    with pytest.raises(AnalysisError, match=message):
        listed(tmp_path, **uncertainties)
