"""Weights for two operators of an effective field theory in ZH production, from a simple helicity amplitude.

The Standard Model makes a longitudinal Z boson. The operators `cW` and `cWtilde` add a transverse one, whose amplitude
grows with the boson's pT. Its interference with the first goes as the cosine of the decay plane's angle for `cW`, and
as the sine for the CP-odd `cWtilde`. So it vanishes in any spectrum of pT.
"""

import numpy as np

from analysis.demo.kinematics import Floats

SCALE = 300.0  # GeV: the pT at which a coefficient of 1 gives an amplitude like the Standard Model's
POINTS = [(0, 0), (-1, 0), (1, 0), (0, -1), (0, 1), (1, 1)]
"""The values of (cW, cWtilde) for the elements of the list of weights."""


def decay_angles(lepton: Floats, antilepton: Floats) -> tuple[Floats, Floats]:
    """Return cos(theta) and phi of the lepton in its boson's frame, about the boson's flight and from the beam."""
    boson = lepton + antilepton
    momentum = np.linalg.norm(boson[:3], axis=0)
    flight = boson[:3] / momentum
    normal = np.cross([0, 0, 1], flight, axisb=0, axisc=0)
    normal /= np.linalg.norm(normal, axis=0)
    in_plane = np.cross(normal, flight, axis=0)

    # A boost along the flight leaves the other two components alone.
    cos_theta = (lepton[3] - antilepton[3]) / momentum
    phi = np.arctan2((lepton[:3] * normal).sum(axis=0), (lepton[:3] * in_plane).sum(axis=0))
    return cos_theta.clip(-1, 1), phi


def eft_weights(lepton: Floats, antilepton: Floats) -> Floats:
    """Return each event's squared amplitude at the `POINTS` over the Standard Model's, of shape (events, points)."""
    cos_theta, phi = decay_angles(lepton, antilepton)
    boson = lepton + antilepton
    growth = np.hypot(boson[0], boson[1]) / SCALE
    transverse = growth * np.sqrt(1 - cos_theta**2) * np.exp(1j * phi)
    amplitudes = [1 + (even - 1j * odd) * transverse for even, odd in POINTS]
    return np.abs(np.transpose(amplitudes)) ** 2
