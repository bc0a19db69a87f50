"""The intervals that Combine v10 has found on our datacards, by the command in their first line and --do95 1."""

import numpy as np
import pytest

from analysis.inference import measure_parameters, read_datacard, write_datacard
from analysis.inference.engine.formulas import parse_formula
from analysis.inference.models.card_formulas import in_roots_spelling
from tests.inference.parameter_models import MODELS

COMBINE = {  # the lower ends at 95% and 68%, the best value, and the upper ends at 68% and 95%
    "couplings": {"kV": [0.7249, 0.8291, 1.0132, 1.0913, 1.1586], "kF": [0.6025, 0.7256, 0.929, 1.7842, 2.1485]},
    "eft": {"c": [-0.4882, -0.3651, -0.2365, -0.1071, 0.0183]},
    "cross_sections": {
        "low": [0.9285, 1.0671, 1.2106, 1.3574, 1.5025],
        "middle": [0.8097, 0.9115, 1.018, 1.1269, 1.2369],
        "high": [0.4883, 0.564, 0.6446, 0.7286, 0.8152],
    },
    "abcd": {"mu": [0.4479, 0.735, 1.0494, 1.3828, 1.7305]},
}


def assert_has_combines_intervals(workspace, by_parameter):
    measured = measure_parameters(workspace, calculator="asymptotic", contours=False).parameters
    assert measured.keys() == by_parameter.keys()
    for name, combine in by_parameter.items():
        ours = measured[name]
        (at_68,), (at_95,) = ours.interval_68, ours.interval_95
        half_width = (combine[3] - combine[1]) / 2
        assert [at_95[0], at_68[0], ours.value, at_68[1], at_95[1]] == pytest.approx(combine, abs=0.02 * half_width)


@pytest.mark.parametrize("name", MODELS)
def test_the_workspace_has_combines_intervals(name):
    assert_has_combines_intervals(MODELS[name](), COMBINE[name])


@pytest.mark.slow
@pytest.mark.parametrize("name", MODELS)
def test_the_card_still_has_them(tmp_path, name):
    write_datacard(MODELS[name](), tmp_path)
    assert_has_combines_intervals(read_datacard(tmp_path / "datacard.txt"), COMBINE[name])


def test_a_formula_in_roots_spelling_has_the_same_value():
    formula = parse_formula("-a**2 + 1/2 * sqrt(b - -a) / (1e-3 + a)")
    text = in_roots_spelling(formula)
    assert " " not in text and "1.0/2.0" in text
    again = parse_formula(text.replace("@0", "a").replace("@1", "b"))
    values = {"a": np.array([0.3, 2]), "b": np.array([1.5, 0.1])}
    assert again.evaluate(values) == pytest.approx(formula.evaluate(values))
