"""The inputs that a classifier makes from a selection's objects.

Features named like `jets[0].pt` and `jets[0].phi` describe an object. Its inputs do not change when the event is turned
about the beam, or mirrored along or across it. All that involves an absent object, whose pt is zero, is NaN.
"""

import itertools
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

OBJECT_FEATURE = re.compile(r"(?P<object>.+\[(?P<rank>\d+)\])\.(?P<field>\w+)")  # as in jets[0].pt
MAX_PAIRED = 10  # objects; the number of pairs grows with the square of this
BLOCK_EVENTS = 1024  # their inputs stay in the processor's cache


class _Object(NamedTuple):
    """One object, such as `jets[0]`."""

    rank: int  # its place in its list
    rows: dict[str, int]  # the row of features that holds each of its fields


class _Momenta(NamedTuple):
    """The objects' kinematics, with one row an object and one column an event. An absent object has no momentum."""

    pt: NDArray
    eta: NDArray
    phi: NDArray
    pz: NDArray
    mass_squared: NDArray
    energy: NDArray
    transverse_energy: NDArray
    nan_if_absent: NDArray  # zero for the others, so adding it marks an absent object's values as missing


def _find_objects(feature_names: Sequence[str]) -> list[_Object]:
    """Return the objects that have a pt and a phi.

    Those with an eta come first, because the very first one tells the two sides of the detector apart.
    """
    by_name: dict[str, _Object] = {}
    for row, name in enumerate(feature_names):
        match = OBJECT_FEATURE.fullmatch(name)
        if match:
            candidate = by_name.setdefault(match["object"], _Object(int(match["rank"]), {}))
            candidate.rows[match["field"]] = row
    objects = [candidate for candidate in by_name.values() if "pt" in candidate.rows and "phi" in candidate.rows]
    return sorted(objects, key=lambda candidate: "eta" not in candidate.rows)


def _pairs(objects: Sequence[_Object]) -> NDArray[np.int64]:
    """Return two rows of indices into `objects`, with a column for each pair among the leading ones of the lists."""
    by_rank = sorted(range(len(objects)), key=lambda index: objects[index].rank)
    paired = sorted(by_rank[:MAX_PAIRED])
    pairs = list(itertools.combinations(paired, 2))
    return np.array(pairs, np.int64).reshape(-1, 2).T


class ObjectInputs:
    """Turns features into the classifier's inputs. Both have one row a quantity and one column an event.

    It uses only what `analysis.export.tensor` can follow, so the exported model runs the same arithmetic.

    Args:
        feature_names: The names of the rows of features.
    """

    def __init__(self, feature_names: Sequence[str]) -> None:
        objects = _find_objects(feature_names)
        self.n_objects = len(objects)

        # An object that lacks an eta or a mass reads its pt in that place, and a factor of zero then removes it.
        self.kinematic_rows = {}
        for field in ("pt", "eta", "phi", "mass"):
            field_rows = [rows.get(field, rows["pt"]) for _, rows in objects]
            self.kinematic_rows[field] = np.array(field_rows, np.int64)
        self.has_eta = np.array(["eta" in rows for _, rows in objects], np.float32)[:, None]
        self.has_mass = np.array(["mass" in rows for _, rows in objects], np.float32)[:, None]

        # Further fields, such as a mass or a b tag, are inputs as they are. So are the features of no object.
        further_rows, further_owners = [], []
        plain_rows = set(range(len(feature_names)))
        for index, (_, rows) in enumerate(objects):
            for field, row in rows.items():
                plain_rows.remove(row)
                if field not in ("pt", "eta", "phi"):
                    further_rows.append(row)
                    further_owners.append(index)
        self.further_rows = np.array(further_rows, np.int64)
        self.further_owners = np.array(further_owners, np.int64)
        self.plain_rows = np.array(sorted(plain_rows), np.int64)

        # `_pair_inputs` lists all objects twice, the second time at eta = 0. If one of a pair has no eta, both are
        # taken from that second half.
        self.pairs = _pairs(objects)
        is_transverse = (self.has_eta[self.pairs, 0] == 0).any(axis=0)
        self.pairs_in_double_list = self.pairs + self.n_objects * is_transverse

    def __call__(self, features: NDArray) -> NDArray:
        """Return the inputs. Their order is fixed, because a stored model names its inputs by their rows."""
        if not self.n_objects:
            return features
        momenta = self._momenta(features)
        absent = momenta.nan_if_absent
        return np.concatenate(
            [
                features[self.plain_rows],
                momenta.pt + absent,
                momenta.eta + absent,
                features[self.further_rows] + absent[self.further_owners],
                *_sum_inputs(momenta),
                *self._pair_inputs(momenta),
            ]
        )

    def _momenta(self, features: NDArray) -> _Momenta:
        pt = features[self.kinematic_rows["pt"]]
        is_present = (pt > 0).astype(np.float32)
        pt = np.where(pt > 0, pt, 0)
        mass = features[self.kinematic_rows["mass"]] * (is_present * self.has_mass)
        eta = features[self.kinematic_rows["eta"]] * (is_present * self.has_eta)
        eta = eta * np.where(eta[:1] < 0, np.float32(-1), np.float32(1))  # mirrors the first object to eta > 0

        exp_eta = np.exp(eta)
        pz = pt * (exp_eta - 1 / exp_eta) * 0.5  # pt sinh(eta)
        mass_squared = mass * mass
        transverse_energy_squared = pt * pt + mass_squared
        return _Momenta(
            pt=pt,
            eta=eta,
            phi=features[self.kinematic_rows["phi"]],
            pz=pz,
            mass_squared=mass_squared,
            energy=np.sqrt(transverse_energy_squared + pz * pz),
            transverse_energy=np.sqrt(transverse_energy_squared),
            nan_if_absent=0 / is_present,
        )

    def _pair_inputs(self, momenta: _Momenta) -> list[NDArray]:
        """Return each pair's mass and delta R; or, if one of the two has no eta, its transverse mass and delta phi."""
        absent = momenta.nan_if_absent
        first, second = self.pairs
        phi_difference = np.abs(momenta.phi[first] - momenta.phi[second])
        delta_phi = np.minimum(phi_difference, 2 * np.pi - phi_difference)
        pt = momenta.pt + absent
        transverse_product = pt[first] * pt[second] * np.cos(phi_difference)
        sum_of_masses_squared = momenta.mass_squared[first] + momenta.mass_squared[second]

        # The double list. At eta = 0, pz is zero too, and the energy is the transverse one.
        energy = np.concatenate([momenta.energy, momenta.transverse_energy])
        pz = np.concatenate([momenta.pz, absent])
        eta = np.concatenate([momenta.eta + absent, absent])
        first, second = self.pairs_in_double_list
        delta_eta = eta[first] - eta[second]
        four_product = energy[first] * energy[second] - pz[first] * pz[second] - transverse_product

        mass = _safe_sqrt(sum_of_masses_squared + 2 * four_product)  # m^2 = m1^2 + m2^2 + 2 p1.p2
        delta_r = np.sqrt(delta_eta * delta_eta + delta_phi * delta_phi)
        return [mass, delta_r]


def _sum_inputs(momenta: _Momenta) -> list[NDArray]:
    """Return the inputs from the sum of all objects: its pT along each object, its pT, mass and velocity in z."""
    cos_phi, sin_phi = np.cos(momenta.phi), np.sin(momenta.phi)
    px = np.sum(momenta.pt * cos_phi, axis=0, keepdims=True)
    py = np.sum(momenta.pt * sin_phi, axis=0, keepdims=True)
    pz = np.sum(momenta.pz, axis=0, keepdims=True)
    energy = np.sum(momenta.energy, axis=0, keepdims=True)
    pt_squared = px * px + py * py
    # What is missing along an object corrects its momentum.
    pt_along_objects = px * cos_phi + py * sin_phi + momenta.nan_if_absent
    mass = _safe_sqrt(energy * energy - pz * pz - pt_squared)
    return [pt_along_objects, np.sqrt(pt_squared), mass, pz / energy]


def _safe_sqrt(square: NDArray) -> NDArray:
    """Return the root of a square that rounding may have made negative."""
    return np.sqrt(np.abs(square))


def training_inputs(features: NDArray, feature_names: Sequence[str]) -> tuple[NDArray, dict[str, NDArray]]:
    """Make the inputs that a model is trained on.

    Args:
        features: One row an event.
        feature_names: The names of the columns.

    Returns:
        The inputs that are worth keeping, with one column an event, and the arrays that the model must store to make
        them again. That is `inputs`, their rows among all that `ObjectInputs` makes, or nothing without objects.
    """
    object_inputs = ObjectInputs(feature_names)
    if not object_inputs.n_objects:
        return np.ascontiguousarray(features.T, np.float32), {}

    blocks = []
    with np.errstate(all="ignore"):
        for start in range(0, len(features), BLOCK_EVENTS):
            block = np.ascontiguousarray(features[start : start + BLOCK_EVENTS].T, np.float32)
            blocks.append(object_inputs(block))
    inputs = np.hstack(blocks)
    del blocks  # frees their memory

    # An input that is constant, or that the selection also has as a named feature, would only cost time.
    first_row_by_content: dict[int, int] = {}
    for row, values in enumerate(inputs):
        is_constant = (values == values[0]).all()
        if not is_constant:
            first_row_by_content.setdefault(hash(values.tobytes()), row)
    kept_rows = np.array(list(first_row_by_content.values()) or [0], np.int64)  # a model needs at least one input
    return inputs[kept_rows], {"inputs": kept_rows}
