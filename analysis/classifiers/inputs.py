"""The inputs that a classifier makes from a selection's objects.

Features named like `jets[0].pt` and `jets[0].phi` describe an object. Its inputs do not change when the event is turned
about the beam, or mirrored along or across it. All that involves an absent object, whose pt is zero, is NaN.
"""

import itertools
import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

MEMBER = re.compile(r"(.+\[(\d+)\])\.(\w+)")
MAX_PAIRED = 10  # the number of pairs grows with the square of this
BLOCK_EVENTS = 1024  # their inputs stay in the processor's cache


class ObjectInputs:
    """From features to the classifier's inputs, both with one row a quantity and one column an event.

    It uses only what `analysis.export.tensor` can follow, so the exported model runs the same arithmetic.

    Args:
        feature_names: The names of the rows of features.
    """

    def __init__(self, feature_names: Sequence[str]) -> None:
        found: dict[str, dict[str, int]] = {}
        ranks = {}
        for row, name in enumerate(feature_names):
            if member := MEMBER.fullmatch(name):
                found.setdefault(member[1], {})[member[3]] = row
                ranks[member[1]] = int(member[2])
        found = {name: rows for name, rows in found.items() if "pt" in rows and "phi" in rows}
        # Objects with an eta come first: the very first one tells the two sides of the detector apart.
        names = sorted(found, key=lambda name: "eta" not in found[name])
        objects = [found[name] for name in names]
        members = {row for rows in objects for row in rows.values()}

        self.plain = np.array([row for row in range(len(feature_names)) if row not in members], np.int64)
        self.rows = {
            field: np.array([rows.get(field, rows["pt"]) for rows in objects], np.int64)
            for field in ("pt", "eta", "phi", "mass")
        }
        self.has_eta, self.has_mass = (
            np.array([[field in rows] for rows in objects], np.float32) for field in ("eta", "mass")
        )
        others = [
            (index, row)
            for index, rows in enumerate(objects)
            for field, row in rows.items()
            if field not in ("pt", "eta", "phi")
        ]
        self.others = np.array(others, np.int64).reshape(-1, 2).T
        paired = sorted(range(len(names)), key=lambda index: ranks[names[index]])[:MAX_PAIRED]
        self.pairs = np.array(list(itertools.combinations(sorted(paired), 2)), np.int64).reshape(-1, 2).T
        # If one of a pair has no eta, both are taken from a second set of rows, in which all lie at eta = 0.
        is_transverse = (self.has_eta[self.pairs, 0] == 0).any(axis=0) if names else 0
        self.spatial_pairs = self.pairs + len(names) * is_transverse

    @property
    def n_objects(self) -> int:
        return len(self.rows["pt"])

    def __call__(self, features: NDArray) -> NDArray:
        if not self.n_objects:
            return features
        pt, eta, phi, mass = (features[rows] for rows in self.rows.values())
        present = (pt > 0).astype(np.float32)
        blank = 0 / present  # NaN for an absent object, else zero
        pt, eta, mass = np.where(pt > 0, pt, 0), eta * (present * self.has_eta), mass * (present * self.has_mass)
        eta = eta * np.where(eta[:1] < 0, np.float32(-1), np.float32(1))
        cos, sin, growth = np.cos(phi), np.sin(phi), np.exp(eta)
        pz, mass_squared = pt * (growth - 1 / growth) * 0.5, mass * mass
        transverse_squared = pt * pt + mass_squared
        energy = np.sqrt(transverse_squared + pz * pz)
        total_x, total_y, total_z, total_energy = (
            np.sum(part, axis=0, keepdims=True) for part in (pt * cos, pt * sin, pz, energy)
        )
        total_pt_squared = total_x * total_x + total_y * total_y
        pt, eta = pt + blank, eta + blank

        # Each pair's mass and delta R; or, if one of the two has no eta, its transverse mass and delta phi.
        (first, second), (spatial_first, spatial_second) = self.pairs, self.spatial_pairs
        energies = np.concatenate([energy, np.sqrt(transverse_squared)])
        pzs, etas = np.concatenate([pz, blank]), np.concatenate([eta, blank])
        turn, delta_eta = np.abs(phi[first] - phi[second]), etas[spatial_first] - etas[spatial_second]
        delta_phi = np.minimum(turn, 2 * np.pi - turn)
        along = energies[spatial_first] * energies[spatial_second] - pzs[spatial_first] * pzs[spatial_second]
        product = along - pt[first] * pt[second] * np.cos(turn)
        return np.concatenate(
            [
                features[self.plain],
                pt,
                eta,
                features[self.others[1]] + blank[self.others[0]],
                total_x * cos + total_y * sin + blank,  # what is missing along an object corrects its momentum
                np.sqrt(total_pt_squared),
                _root(total_energy * total_energy - total_z * total_z - total_pt_squared),
                total_z / total_energy,
                _root(mass_squared[first] + mass_squared[second] + 2 * product),
                np.sqrt(delta_eta * delta_eta + delta_phi * delta_phi),
            ]
        )


def _root(square: NDArray) -> NDArray:
    """Of a square that rounding may have made negative."""
    return np.sqrt(np.abs(square))


def training_inputs(features: NDArray, feature_names: Sequence[str]) -> tuple[NDArray, dict[str, NDArray]]:
    """The inputs of all events, one row an input, and the array `inputs` that says which were worth keeping.

    Args:
        features: One row an event.
        feature_names: The names of the columns.
    """
    derive = ObjectInputs(feature_names)
    if not derive.n_objects:
        return np.ascontiguousarray(features.T, np.float32), {}
    starts = range(0, len(features), BLOCK_EVENTS)
    with np.errstate(all="ignore"):
        inputs = np.hstack(
            [derive(np.ascontiguousarray(features[start : start + BLOCK_EVENTS].T, np.float32)) for start in starts]
        )
    # An input that is constant, or that the selection also has as a named feature, would only cost time.
    first_of_its_kind: dict[int, int] = {}
    for index, row in enumerate(inputs):
        if not (row == row[0]).all():
            first_of_its_kind.setdefault(hash(row.tobytes()), index)
    kept = np.array(list(first_of_its_kind.values()) or [0], np.int64)
    return inputs[kept], {"inputs": kept}
