"""What the points of a polynomial say, and how their mistakes are reported."""

import itertools

import numpy as np
import pytest
import yaml

from analysis.config import load_config
from analysis.config.polynomial import term_formula, terms_up_to
from analysis.errors import AnalysisError
from analysis.support.polynomials import interpolation, term_values


def load(folder, polynomial, names="ab", datasets=("S",), value=0):
    config = {
        "parameters": {name: {"value": value} for name in names},
        "processes": {"S": {"signal": True, "polynomial": polynomial}, "B": {}},
        "datasets": {name: {"files": "x.root", "weight": 1, "process": name[0]} for name in [*datasets, "B"]},
        "selection": {"features": ["x"]},
    }
    (folder / "analysis.yaml").write_text(yaml.safe_dump(config, sort_keys=False))
    return load_config(folder / "analysis.yaml").processes["S"].polynomial


def points(*places):
    return [{"at": dict(zip("ab", place, strict=False)), "weight": f"w{index}"} for index, place in enumerate(places)]


SIX = (0, 0), (1, 0), (-1, 0), (0, 1), (0, -1), (1, 1)


@pytest.mark.parametrize(
    ("places", "degree"),
    [
        ([(0,), (1,)], 1),
        ([(0,), (1,), (2.45,)], 2),
        ([(mass,) for mass in (169.5, 171.5, 172.5, 173.5, 175.5)], 4),
        ([(step * 1e-9,) for step in range(11)], 4),
        ([(0, 0), (1, 0), (0, 1)], 1),
        (SIX, 2),
        (list(itertools.product([-1, 0, 1], repeat=2)), 2),
    ],
)
def test_the_degree_is_inferred(tmp_path, places, degree):
    names = "ab"[: len(places[0])]
    assert load(tmp_path, points(*places), names).terms == terms_up_to(list(names), degree)


@pytest.mark.parametrize(
    ("polynomial", "message"),
    [
        (points((0, 0)), "at least two points"),
        (points(*SIX[:5]), r"leave a\*b open; add one in which a and b change together"),
        (points(*SIX[:4], (1, 1)), r"leave b\*\*2 open; add one in which b alone takes a new value"),
        (points((0, 0), (1, 1), (2, 2)), "leave b open"),
        (points(*SIX[:5], (2, 0)), r"leave a\*b open"),
        (points(*SIX, (1, 0)), r"line \d+: processes.S.polynomial\[6\]: point 1 has the same values"),
        ([{"at": {"a": 0, "b": 0}}, {"at": {"a": 1}}, {"at": {"b": 1}, "weight": "w"}], "point 0 has the same events"),
        ([*points(*SIX[:2]), {"at": {"bb": 1}}], r"polynomial\[2\].at: unknown entry of 'parameters' 'bb'"),
        ([*points(*SIX[:2]), {"at": {"b": 1}, "datasets": "B"}], "unknown dataset of 'S': 'B'"),
        ([*points(*SIX[:2]), {"at": {"b": 1}, "datasets": "S"}], "other points name all datasets"),
        ([*points(*SIX[:2]), {"at": {"b": 1}, "wieght": "w"}], r"\[2\].wieght: unknown key.*weight"),
        ({"weights": "w", "parameters": ["a", "b"]}, "give 'parameters' and 'steps'"),
        ({"weights": "w", "parameters": ["a", "b"], "step": [1]}, "step: unknown key.*steps"),
        ({"weights": "w", "points": "absent.csv"}, "cannot read the table"),
    ],
)
def test_mistakes_are_named(tmp_path, polynomial, message):
    with pytest.raises(AnalysisError, match=message):
        load(tmp_path, polynomial)


def test_a_parameter_that_is_not_predicted_to_vanish_cannot_be_left_out(tmp_path):
    with pytest.raises(AnalysisError, match="give b too"):
        load(tmp_path, points((1, 1), (2,), (1, 2)), value=1)


def test_a_degree_of_the_users_own_fits_surplus_points(tmp_path):
    polynomial = load(tmp_path, {"points": points((1,), (2,), (3,), (4,)), "degree": 1}, "a")
    assert polynomial.terms == [(), ("a",)]


def test_twenty_coefficients_take_three_lines_or_a_table(tmp_path):
    names = [f"c{number}" for number in range(20)]
    short = load(tmp_path, {"weights": "w", "parameters": names, "steps": [0.5, 1]}, names)
    assert len(short.points) == len(short.terms) == 231
    assert short.points[230].weight == "(w)[230]"
    assert {name: value for name, value in short.points[230].at.items() if value} == {"c18": 1, "c19": 1}

    lines = [", ".join(names), *(",".join(map(str, place.values())) for place in short.places), ""]
    (tmp_path / "points.csv").write_text("\r\n".join(lines), encoding="utf-8-sig")
    assert load(tmp_path, {"weights": "w", "points": "points.csv"}, names).points == short.points


@pytest.mark.parametrize("seed", range(5))
def test_any_polynomial_comes_back_from_its_values(seed):
    rng = np.random.default_rng(seed)
    terms = terms_up_to(["a", "b"], 1 + seed % 4)
    units = {"a": 10.0 ** rng.integers(-6, 6), "b": 1.0}
    origin = {name: unit * rng.normal() for name, unit in units.items()}
    shifts = {name: unit * rng.normal(size=len(terms) + seed) for name, unit in units.items()}
    places = [{name: origin[name] + shifts[name][index] for name in units} for index in range(len(terms) + seed)]
    design = term_values(terms, shifts)
    coefficients = rng.normal(size=len(terms)) / np.abs(design).max(axis=0)

    solution, misfit = interpolation(terms, places, origin)
    assert solution @ design @ coefficients == pytest.approx(coefficients, rel=1e-6, abs=0)
    assert misfit @ design @ coefficients == pytest.approx(0, abs=1e-8)


def test_terms_are_measured_from_the_values():
    assert term_formula(("a", "a", "b", "c"), {"a": 1.5, "b": -2.0, "c": 0.0}) == "(a - 1.5)**2*(b + 2.0)*c"
