import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from analysis.demo.kinematics import breit_wigner, decay, four_vector, invariant_mass
from analysis.demo.processes import PROCESSES, Collisions


@given(st.floats(0, 1000), st.floats(-3, 3), st.floats(0, 80), st.floats(0, 80))
def test_daughters_have_their_masses(px, rapidity, first_mass, second_mass):
    parent = four_vector(np.full(20, px), np.full(20, 30.0), np.full(20, rapidity), 172.5)
    first, second = decay(np.random.default_rng(0), parent, first_mass, second_mass)
    np.testing.assert_allclose(invariant_mass(first), first_mass, atol=0.02)
    np.testing.assert_allclose(invariant_mass(second), second_mass, atol=0.02)


def test_isotropic_decay_in_flight_gives_a_flat_energy_spectrum():
    parent = four_vector(np.full(5000, 120.0), np.full(5000, -50.0), np.full(5000, 1.0), 91.0)
    energy, momentum = parent[3, 0], np.linalg.norm(parent[:3, 0])
    daughter, _ = decay(np.random.default_rng(0), parent)
    assert stats.kstest(daughter[3], stats.uniform((energy - momentum) / 2, momentum).cdf).pvalue > 0.01


def test_breit_wigner_has_its_width():
    masses = breit_wigner(np.random.default_rng(0), 50_000, 91.0, 2.5)
    assert np.mean(np.abs(masses - 91) < 1.25) == pytest.approx(np.arctan(1) / np.arctan(20), abs=0.01)


@pytest.mark.parametrize("name", PROCESSES)
def test_transverse_momentum_balances_up_to_the_primordial_kick(name):
    events = Collisions(np.random.default_rng(0), 5000)
    PROCESSES[name](events)
    total = sum(particle.momentum for particle in events.particles)
    np.testing.assert_allclose(total[:2].std(axis=1), 8, rtol=0.05)
