import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from analysis.calorimeter import cone


def plain_cone(points, energy, radius, seed_energy):
    labels = np.full(len(points), -1)
    for seed in np.argsort(-energy, kind="stable"):
        if energy[seed] >= seed_energy and labels[seed] == -1:
            labels[(labels == -1) & (((points - points[seed]) ** 2).sum(axis=1) <= radius**2)] = labels.max() + 1
    return labels


@settings(max_examples=150)
@given(
    st.lists(st.tuples(st.integers(-9, 9) | st.just(10**12), st.integers(-9, 9), st.integers(0, 6)), max_size=100),
    st.sampled_from([0.5, 1, 2, 5]),
    st.integers(0, 7),
)
def test_equals_the_definition(hits, radius, seed_energy):
    hits = np.array(hits, float).reshape(-1, 3)
    arguments = hits[:, :2], hits[:, 2], radius, seed_energy
    np.testing.assert_array_equal(cone(*arguments), plain_cone(*arguments))


def test_the_harder_seed_takes_a_shared_hit_in_its_own_event_only():
    points, energy = [[0, 0], [1, 0], [2, 0], [9, 0], [2, 0]], [3, 1, 5, 1, 1]
    assert cone(points, energy, 1, 2, event=[0, 0, 0, 0, 1]).tolist() == [1, 0, 0, -1, -1]
