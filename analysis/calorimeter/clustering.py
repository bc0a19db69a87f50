"""The public clustering functions: check the input, then run a kernel on each event."""

import itertools
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numpy.typing import ArrayLike, NDArray

from analysis.calorimeter.cones import label_by_cones
from analysis.calorimeter.dense import label_by_cells
from analysis.calorimeter.grid import Floats, Integers
from analysis.calorimeter.sparse import label_by_pairs
from analysis.errors import AnalysisError

MIN_RADIUS, MAX_RADIUS = 1e-100, 1e100  # its square must neither underflow nor overflow
BLOCKS_PER_THREAD = 4


def dbscan(
    points: ArrayLike,
    radius: float = 1.0,
    min_points: float = 5,
    weights: ArrayLike | None = None,
    *,
    event: ArrayLike | None = None,
    threads: int = 1,
) -> Integers:
    """Each point's cluster, numbered from 0 as scikit-learn's DBSCAN does; -1 is noise.

    Args:
        points: Of shape (hits, 2).
        radius: Points within this distance, or on it, are neighbours.
        min_points: A point is core if it has so many neighbours, itself included.
        weights: With them, a point is core if its neighbours' weights sum to `min_points` or more.
        event: Each point's event. Each event is clustered and numbered on its own.
        threads: How many share the events.
    """
    columns = _density_input(points, radius, min_points, weights)
    return _each_event(
        lambda x, y, weight: _label_by_density(x, y, weight, radius, min_points)[0], columns, event, threads
    )


def core_points(
    points: ArrayLike, radius: float = 1.0, min_points: float = 5, weights: ArrayLike | None = None
) -> NDArray[np.bool_]:
    """Which points `dbscan` takes as core.

    Args:
        points, radius, min_points, weights: As for `dbscan`.
    """
    x, y, weight = _density_input(points, radius, min_points, weights)
    return _label_by_density(x, y, weight, radius, min_points)[1] if len(x) else np.zeros(0, bool)


def cone(
    points: ArrayLike,
    energy: ArrayLike,
    radius: float = 1.0,
    seed_energy: float = 0.0,
    *,
    event: ArrayLike | None = None,
    threads: int = 1,
) -> Integers:
    """Each point's cone, numbered from 0 in order of falling seed energy; -1 is outside all cones.

    Args:
        points: Of shape (hits, 2).
        energy: Each point's.
        radius: Each seed that no earlier cone has taken takes all free points within this distance.
        seed_energy: Points of this energy or more are seeds.
        event, threads: As for `dbscan`.
    """
    x, y = _coordinates(points, radius)
    if not np.isfinite(seed_energy):
        raise AnalysisError(f"seed_energy must be finite, not {seed_energy}")
    columns = x, y, _one_per_point("energy", energy, len(x))
    return _each_event(
        lambda x, y, energy: label_by_cones(x, y, energy, float(radius), float(seed_energy)), columns, event, threads
    )


def group_by_event(event: np.ndarray) -> tuple[Integers | slice, Integers]:
    """An index that puts events in ascending order and keeps the order within each, and then the events' edges."""
    order = slice(None) if np.all(event[:-1] <= event[1:]) else np.argsort(event, kind="stable")
    ordered = event[order]
    changes = np.flatnonzero(ordered[:-1] != ordered[1:]) + 1
    return order, np.concatenate([[0], changes, [len(event)]]) if len(event) else np.zeros(1, np.int64)


def _label_by_density(
    x: Floats, y: Floats, weights: Floats, radius: float, threshold: float
) -> tuple[Integers, NDArray[np.bool_]]:
    arguments = x, y, weights, float(radius), float(threshold)
    return label_by_pairs(*arguments) or label_by_cells(*arguments)


def _finite(name: str, values: ArrayLike) -> Floats:
    try:
        array = np.asarray(values, np.float64)
    except (TypeError, ValueError) as error:
        raise AnalysisError(f"{name} must be an array of numbers: {error}") from None
    if array.ndim and not np.isfinite(array).all():
        row = np.argwhere(~np.isfinite(array))[0, 0]
        raise AnalysisError(f"{name} must be finite, but row {row} is {array[row]}")
    return array


def _coordinates(points: ArrayLike, radius: float) -> tuple[Floats, Floats]:
    if not MIN_RADIUS <= float(radius) <= MAX_RADIUS:
        raise AnalysisError(f"radius must be positive and finite ({MIN_RADIUS} to {MAX_RADIUS}), not {radius}")
    array = _finite("points", points)
    if array.shape != (0,) and (array.ndim != 2 or array.shape[1] != 2):
        raise AnalysisError(f"points must have shape (hits, 2), not {array.shape}: project the layers onto one plane")
    x, y = np.array(array.reshape(-1, 2).T, order="C")
    return x, y


def _one_per_point(name: str, values: ArrayLike, points: int) -> Floats:
    array = _finite(name, values)
    if array.shape != (points,):
        raise AnalysisError(f"{name} must have one value for each of the {points} points, not shape {array.shape}")
    return np.require(array, requirements=["C", "W"])  # any other layout would compile the kernels again


def _density_input(
    points: ArrayLike, radius: float, min_points: float, weights: ArrayLike | None
) -> tuple[Floats, Floats, Floats]:
    x, y = _coordinates(points, radius)
    if not 0 < min_points < np.inf:
        raise AnalysisError(f"min_points must be positive and finite, not {min_points}")
    weight = np.ones(len(x)) if weights is None else _one_per_point("weights", weights, len(x))
    if np.any(weight < 0):
        raise AnalysisError(f"weights must not be negative, but row {weight.argmin()} is {weight.min()}")
    return x, y, weight


def _each_event(
    kernel: Callable[[Floats, Floats, Floats], Integers],
    columns: tuple[Floats, Floats, Floats],
    event: ArrayLike | None,
    threads: int,
) -> Integers:
    size = len(columns[0])
    if threads < 1:
        raise AnalysisError(f"threads must be 1 or more, not {threads}")
    if event is None:
        return kernel(*columns) if size else np.zeros(0, np.int64)
    event = np.asarray(event)
    if event.shape != (size,) or np.any(event != event):
        raise AnalysisError(f"event must have one identifier, not NaN, for each of the {size} points")
    order, edges = group_by_event(event)
    x, y, weight = (column[order] for column in columns)
    grouped = np.empty(size, np.int64)

    def run(block: Integers) -> None:
        for start, stop in itertools.pairwise(block.tolist()):
            grouped[start:stop] = kernel(x[start:stop], y[start:stop], weight[start:stop])

    if size:
        kernel(x[:1], y[:1], weight[:1])  # numba sets itself up at the first call, and not safely for threads
    # The kernels release the GIL. Unlike numba's own thread pools, Python's threads are safe in a forked worker.
    cuts = np.searchsorted(edges, np.linspace(0, size, BLOCKS_PER_THREAD * threads + 1))
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(run, (edges[first : last + 1] for first, last in itertools.pairwise(cuts))))
    labels = np.empty_like(grouped)
    labels[order] = grouped
    return labels
