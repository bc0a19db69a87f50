"""Toy analyses whose likelihood ratio is known: a signal with weights from an amplitude, over a background.

A toy draws what is observed of each event, and for the signal the polynomial that the event really follows. Some have
hidden variables. `mean_terms` is the mean of the polynomial given the observables, which gives the unbinned likelihood.
"""

import itertools
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import yaml
from scipy.optimize import brentq, minimize
from scipy.stats import norm

from analysis.config.polynomial import terms_up_to
from analysis.support.polynomials import term_values


def squared(amplitudes):
    """The coefficients of |1 + sum c_i a_i|^2, in the order of `terms_up_to`."""
    pairs = itertools.combinations_with_replacement(range(len(amplitudes)), 2)
    quadratic = [(1 + (i != j)) * (amplitudes[i] * np.conj(amplitudes[j])).real for i, j in pairs]
    return np.column_stack([np.ones(len(amplitudes[0])), *(2 * a.real for a in amplitudes), *quadratic])


@dataclass
class Toy:
    n_parameters: int
    signal: float
    background: float
    reach: float = 3.0

    @property
    def names(self):
        return [f"c{index + 1}" for index in range(self.n_parameters)]

    def terms_at(self, values):
        return term_values(terms_up_to(self.names, 2), dict(zip(self.names, np.transpose([values]), strict=True)))[0]

    def event_terms(self, x, rng):
        return self.mean_terms(x)

    @property
    def points(self):
        origin = np.zeros(self.n_parameters)
        axes = np.eye(self.n_parameters)
        return [origin, *axes, *-axes, *(a + b for a, b in itertools.combinations(axes, 2))]


class Angles(Toy):
    """An interference that grows with energy and shows only in two angles, over a softer background."""

    def draw(self, rng, size, is_signal):
        pt = rng.exponential(1.0 if is_signal else 0.6, size)
        mass = rng.normal(0, 1 if is_signal else 3, size)
        return np.column_stack([pt, mass, rng.uniform(-1, 1, size), rng.uniform(-np.pi, np.pi, size)])

    def purity(self, x):
        """The signal's density over the background's."""
        return 0.6 * np.exp(x[:, 0] * (1 / 0.6 - 1)) * norm.pdf(x[:, 1]) / norm.pdf(x[:, 1], scale=3)

    def mean_terms(self, x):
        pt, _, cos_theta, phi = x.T
        amplitudes = [pt * np.cos(phi) * np.sqrt(1 - cos_theta**2), pt * np.sin(2 * phi), pt * cos_theta]
        return squared([0.4 * amplitude for amplitude in amplitudes[: self.n_parameters]])


class Gaussians(Toy):
    """Smooth, correlated amplitudes in six dimensions, of which two say nothing."""

    def draw(self, rng, size, is_signal):
        return rng.normal(size=(size, 6)) + np.array([1.2, 0, 0, 0, 0, 0]) * is_signal

    def purity(self, x):
        return np.exp(1.2 * x[:, 0] - 0.72)

    def mean_terms(self, x):
        amplitudes = [0.2 + 0.3 * x[:, 1], 0.2 * x[:, 1] + 0.15 * (x[:, 2] ** 2 - 1), 0.25 * x[:, 2] * x[:, 3]]
        return squared(amplitudes[: self.n_parameters])


class Hidden(Toy):
    """Complex amplitudes with a power-law tail. The true angle is smeared, so an event's weights are not observed."""

    SMEARING = 0.6

    def draw(self, rng, size, is_signal):
        energy = 1 + rng.pareto(6.0 if is_signal else 7.0, size)
        tag = rng.beta(*((3, 1) if is_signal else (1, 2)), size)
        return np.column_stack([energy, tag, rng.uniform(-np.pi, np.pi, size)])

    def purity(self, x):
        return 6 / 7 * x[:, 0] * 3 * x[:, 1] ** 2 / (2 * (1 - x[:, 1]))

    def _terms(self, x, phi):
        amplitudes = [0.5 * x[:, 0] * np.exp(1j * phi), 0.3 * x[:, 0] * (0.3 + np.sin(phi) + 1j)]
        return squared(amplitudes[: self.n_parameters])

    def event_terms(self, x, rng):
        return self._terms(x, x[:, 2] + rng.normal(0, self.SMEARING, len(x)))

    def mean_terms(self, x):
        nodes, weights = np.polynomial.hermite_e.hermegauss(12)
        at_nodes = (weight * self._terms(x, x[:, 2] + self.SMEARING * node) for node, weight in zip(nodes, weights))  # noqa: B905
        return sum(at_nodes) / weights.sum()


class Resonance(Toy):
    """A narrow peak whose phase turns over it, a charge that flips the interference, and a purely quadratic term."""

    def draw(self, rng, size, is_signal):
        is_in_peak = rng.random(size) < (0.6 if is_signal else 0.05)
        mass = np.where(is_in_peak, rng.normal(400, 25, size), 200 + rng.exponential(250, size))
        charge = np.where(rng.random(size) < (0.65 if is_signal else 0.5), 1.0, -1.0)
        rapidity = rng.laplace(0, 1, size)
        n_jets = rng.poisson(2.5 if is_signal else 1.5, size)
        return np.column_stack([mass, charge, rapidity, n_jets, rng.lognormal(4, 1, size)])

    def purity(self, x):
        mass, charge, _, n_jets, _ = x.T
        peak = norm.pdf(mass, 400, 25)
        continuum = np.exp(-(mass - 200) / 250) / 250
        of_mass = (0.6 * peak + 0.4 * continuum) / (0.05 * peak + 0.95 * continuum)
        return of_mass * (1 + 0.3 * charge) * np.exp(-1) * (2.5 / 1.5) ** n_jets

    def mean_terms(self, x):
        mass, charge, rapidity, n_jets, _ = x.T
        amplitudes = [20 / (mass - 400 + 40j), 0.4 * charge * np.tanh(rapidity), 0.1j * n_jets * mass / 400]
        return squared(amplitudes[: self.n_parameters])


def write_analysis(toy, folder, events, seed=0, own_datasets=False, **changes):
    """Write a toy's simulation and its analysis.yaml. The points come from weights, or each from events of its own."""
    rng = np.random.default_rng(seed)

    def write(name, x, weight, **columns):
        features = {f"x{index}": column for index, column in enumerate(x.T)}
        pq.write_table(
            pa.table({"w": np.broadcast_to(weight, len(x)), **features, **columns}), folder / f"{name}.parquet"
        )
        return {"files": f"{name}.parquet", "weight": "w", "process": name[0]}

    x = toy.draw(rng, events, is_signal=False)
    datasets = {"B": write("B", x, toy.background / events)}
    points = [{"at": dict(zip(toy.names, point.tolist(), strict=True))} for point in toy.points]
    at_points = np.array([toy.terms_at(point) for point in toy.points])
    if own_datasets:
        for index, (point, terms) in enumerate(zip(points, at_points, strict=True)):
            x = toy.draw(rng, events, is_signal=True)
            datasets[f"S{index}"] = write(f"S{index}", x, toy.event_terms(x, rng) @ terms * toy.signal / events)
            point["datasets"] = [f"S{index}"]
    else:
        x = toy.draw(rng, events, is_signal=True)
        weights = toy.event_terms(x, rng) @ at_points.T
        datasets["S"] = write("S", x, toy.signal / events, **{f"r{index}": w for index, w in enumerate(weights.T)})
        for index, point in enumerate(points):
            point["weight"] = f"r{index}"

    config = {
        "parameters": {name: {"value": 0, "range": [-toy.reach, toy.reach]} for name in toy.names},
        "processes": {"S": {"signal": True, "polynomial": points}, "B": {}},
        "datasets": datasets,
        "selection": {"features": [f"x{index}" for index in range(x.shape[1])]},
    }
    (folder / "analysis.yaml").write_text(yaml.safe_dump(config | changes, sort_keys=False))


class Truth:
    """A large sample of a toy, in which each event knows what the signal and the background are like there."""

    def __init__(self, toy, events=200_000, seed=12345):
        rng = np.random.default_rng(seed)
        self.toy = toy
        self.x = np.vstack([toy.draw(rng, events, is_signal) for is_signal in (True, False)])
        signal_share = 1 / (1 + 1 / toy.purity(self.x))
        self.background = toy.background / events * (1 - signal_share)
        self.terms = toy.mean_terms(self.x) * (toy.signal / events * signal_share)[:, None]

    def in_bins(self, bins=None):
        """The background and the terms in these bins, or in one for each event."""
        if bins is None:
            return self.background, self.terms
        filled = np.bincount(bins) > 0
        return np.bincount(bins, self.background)[filled], np.column_stack(
            [np.bincount(bins, t) for t in self.terms.T]
        )[filled]

    def widths(self, bins=None, profiled=True):
        """The length of each parameter's expected 95% interval, between its innermost ends."""
        background, terms = self.in_bins(bins)
        counts = background + terms[:, 0]
        n = self.toy.n_parameters

        def q(values):
            change = terms @ self.toy.terms_at(values) - terms[:, 0]
            return 2 * np.sum(change - counts * np.log1p(change / counts))

        def excess(value, index):
            if n == 1 or not profiled:
                return q(np.insert(np.zeros(n - 1), index, value)) - 3.84
            options = {"gtol": 1e-2, "eps": 1e-6}
            return minimize(lambda rest: q(np.insert(rest, index, value)), np.zeros(n - 1), options=options).fun - 3.84

        def end(index, sign):
            inner, outer = 0.0, sign * self.toy.reach / 64
            while excess(outer, index) < 0:
                inner, outer = outer, 1.6 * outer
            return brentq(excess, inner, outer, args=(index,), rtol=1e-3)

        return np.array([end(index, 1) - end(index, -1) for index in range(n)])
