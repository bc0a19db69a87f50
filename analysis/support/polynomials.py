"""The algebra of a polynomial that is known at some points. A term is a tuple of the names of its factors."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

Terms = Sequence[tuple[str, ...]]
Place = Mapping[str, float]

DEGENERATE = 1e-7  # a term is open if lower ones imitate it at all points but for this share
ROUNDING = 1e-11


def term_values(terms: Terms, shifts: Mapping[str, ArrayLike]) -> NDArray[np.float64]:
    """Return the values of the terms, of shape (places, terms), given each parameter's distances from the origin."""
    arrays = {name: np.asarray(shift, float) for name, shift in shifts.items()}
    n_places = max(map(len, arrays.values()))
    values = np.ones((len(terms), n_places))
    for row, term in zip(values, terms, strict=True):
        for name in term:
            row *= arrays[name]
    return values.T


def _design(terms: Terms, places: Sequence[Place], origin: Place) -> NDArray[np.float64]:
    """Return the value of each term at each place, of shape (places, terms)."""
    shifts = {name: [place[name] - origin[name] for place in places] for name in places[0]}
    return term_values(terms, shifts)


def undetermined_terms(terms: Terms, places: Sequence[Place]) -> list[tuple[str, ...]]:
    """Return the terms that values at these places cannot tell from the terms before them."""
    design = _design(terms, places, origin=places[0])
    basis = np.empty((0, len(places)))  # orthonormal rows that span the terms so far
    undetermined = []
    for term, column in zip(terms, design.T, strict=True):
        rest = column - (basis @ column) @ basis
        rest -= (basis @ rest) @ basis  # once more, against rounding
        if np.linalg.norm(rest) <= DEGENERATE * np.linalg.norm(column):
            undetermined.append(term)
        else:
            basis = np.vstack([basis, rest / np.linalg.norm(rest)])
    return undetermined


def interpolation(terms: Terms, places: Sequence[Place], origin: Place) -> tuple[NDArray, NDArray]:
    """Return two matrices that act on a polynomial's values at the places.

    The first gives the coefficient of each term, by least squares if there are more places than terms. The second gives
    what that fit misses at each place.
    """
    design = _design(terms, places, origin)
    sizes = np.linalg.norm(design, axis=0)  # so that the parameters' units do not matter
    solution = np.linalg.pinv(design / sizes, rtol=0)
    # A place that has no say in a term must have exactly none.
    solution[np.abs(solution) < ROUNDING * np.abs(solution).max(axis=1, keepdims=True)] = 0.0
    coefficients = solution / sizes[:, None]
    return coefficients, np.eye(len(places)) - design @ coefficients
