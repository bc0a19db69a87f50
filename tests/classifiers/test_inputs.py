import numpy as np
import pytest
import vector

from analysis.classifiers import load_model, train
from analysis.classifiers.inputs import ObjectInputs, training_inputs
from analysis.classifiers.performance import roc
from tests.classifiers.samples import JET_NAMES, QUICK, jet_events

pytestmark = pytest.mark.filterwarnings("ignore:invalid value")  # NaN for absent objects, as in `predict`


def test_pairs_and_sums_are_those_of_four_vectors():
    features = jet_events(300).features
    found = ObjectInputs(JET_NAMES)(features.T)
    column = dict(zip(JET_NAMES, features.T.astype(float), strict=True))
    first, second, third = (
        vector.array({field: column[f"jets[{index}].{field}"] for field in ("pt", "eta", "phi", "mass")})
        for index in range(3)
    )
    met = vector.array({"pt": column["met[0].pt"], "phi": column["met[0].phi"]})
    absent = np.where(third.pt > 0, 0, np.nan)
    expected = [
        (first + second).mass,
        (first + third).mass + absent,
        second.deltaR(third) + absent,
        np.abs(first.deltaphi(met)),
        np.sqrt((np.hypot(first.pt, first.mass) + met.pt) ** 2 - (first.to_xy() + met).pt ** 2),
        (first.to_xy() + second.to_xy() + third.to_xy() + met).pt,
        column["jets[2].tag"] + absent,
        column["noise"],
    ]
    for index, values in enumerate(expected):
        assert any(np.allclose(row, values, 1e-3, 1e-3, equal_nan=True) for row in found), index


@pytest.mark.parametrize(("turn", "phi_sign", "eta_sign"), [(1.0, 1, 1), (0, -1, 1), (0, 1, -1), (4.0, -1, -1)])
def test_inputs_have_the_symmetries_of_the_detector(turn, phi_sign, eta_sign):
    features = jet_events(300).features.T
    moved = features.copy()
    for row, name in zip(moved, JET_NAMES, strict=True):
        if name.endswith(".phi"):
            row[:] = (phi_sign * row + turn + np.pi) % (2 * np.pi) - np.pi
        elif name.endswith(".eta"):
            row *= eta_sign
    np.testing.assert_allclose(ObjectInputs(JET_NAMES)(moved), ObjectInputs(JET_NAMES)(features), 1e-3, 1e-3)


def test_an_input_that_repeats_a_named_feature_is_left_out():
    features = jet_events(300).features
    alone, _ = training_inputs(features, JET_NAMES)
    doubled, _ = training_inputs(np.column_stack([features, features[:, 1], np.ones(300)]), [*JET_NAMES, "pt", "one"])
    assert len(doubled) == len(alone)


def test_the_pairs_of_many_objects_are_bounded():
    names = [f"{name}[{index}].{field}" for name in "ab" for index in range(20) for field in ("pt", "phi")]
    assert ObjectInputs(names).pairs.shape == (2, 45)


@pytest.mark.parametrize("kind", QUICK)
def test_every_kind_finds_a_mass_peak_that_no_feature_holds(kind, tmp_path):
    train(QUICK[kind], jet_events(4000), 0).save(tmp_path / "model.npz")
    model, fresh = load_model(tmp_path / "model.npz"), jet_events(2000, seed=1)
    scores = model.predict(fresh.features)
    assert roc(scores[:, 0], fresh.is_signal, fresh.weight).auc > 0.93
    np.testing.assert_array_equal(model.predict(fresh.features[1500:1501]), scores[1500:1501])
