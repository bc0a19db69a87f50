"""The public clustering functions: check the input, then run the compiled loops on each event."""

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
    """Return each point's cluster, numbered from 0 as scikit-learn's DBSCAN does; -1 is noise.

    Args:
        points: Of shape (hits, 2).
        radius: Points within this distance, or on it, are neighbours.
        min_points: A point is core if it has so many neighbours, itself included.
        weights: With them, a point is core if its neighbours' weights sum to `min_points` or more.
        event: Each point's event. Each event is clustered and numbered on its own.
        threads: How many share the events.
    """
    x, y, weight = _density_input(points, radius, min_points, weights)

    def label_event(x: Floats, y: Floats, weight: Floats) -> Integers:
        labels, _ = _label_by_density(x, y, weight, radius, min_points)
        return labels

    return _label_events(label_event, x, y, weight, event, threads)


def core_points(
    points: ArrayLike, radius: float = 1.0, min_points: float = 5, weights: ArrayLike | None = None
) -> NDArray[np.bool_]:
    """Return a mask of the points that `dbscan` takes as core, given the same arguments."""
    x, y, weight = _density_input(points, radius, min_points, weights)
    if len(x) == 0:
        return np.zeros(0, bool)
    _, is_core = _label_by_density(x, y, weight, radius, min_points)
    return is_core


def cone(
    points: ArrayLike,
    energy: ArrayLike,
    radius: float = 1.0,
    seed_energy: float = 0.0,
    *,
    event: ArrayLike | None = None,
    threads: int = 1,
) -> Integers:
    """Return each point's cone, numbered from 0 in order of falling seed energy; -1 is outside all cones.

    Args:
        points: Of shape (hits, 2).
        energy: Each point's energy.
        radius: Each seed that no earlier cone has taken takes all free points within this distance.
        seed_energy: Points of this energy or more are seeds.
        event, threads: As for `dbscan`.
    """
    x, y = _coordinates(points, radius)
    if not np.isfinite(seed_energy):
        raise AnalysisError(f"seed_energy must be finite, not {seed_energy}")
    energy = _one_per_point("energy", energy, len(x))

    def label_event(x: Floats, y: Floats, energy: Floats) -> Integers:
        return label_by_cones(x, y, energy, float(radius), float(seed_energy))

    return _label_events(label_event, x, y, energy, event, threads)


def group_by_event(event: np.ndarray) -> tuple[Integers | slice, Integers]:
    """Return an index that sorts hits by their event, and the edges of the events after that sort.

    Hits keep their order within an event. The n-th event is then the hits from `edges[n]` to `edges[n + 1]`.
    """
    if len(event) == 0:
        return slice(None), np.zeros(1, np.int64)
    is_sorted = np.all(event[:-1] <= event[1:])
    order = slice(None) if is_sorted else np.argsort(event, kind="stable")  # a slice copies nothing
    sorted_event = event[order]
    inner_edges = np.flatnonzero(sorted_event[:-1] != sorted_event[1:]) + 1
    return order, np.concatenate([[0], inner_edges, [len(event)]])


def _label_by_density(
    x: Floats, y: Floats, weights: Floats, radius: float, threshold: float
) -> tuple[Integers, NDArray[np.bool_]]:
    """Return the clusters of one event's hits and which hits are core, by the search that suits their density."""
    radius, threshold = float(radius), float(threshold)  # whole numbers would compile the loops again
    if_sparse = label_by_pairs(x, y, weights, radius, threshold)
    if if_sparse is not None:
        return if_sparse
    return label_by_cells(x, y, weights, radius, threshold)


def _finite(name: str, values: ArrayLike) -> Floats:
    """Return the values as an array, or raise an error that names the argument if any is not a finite number."""
    try:
        array = np.asarray(values, np.float64)
    except (TypeError, ValueError) as error:
        raise AnalysisError(f"{name} must be an array of numbers: {error}") from None
    if array.ndim and not np.isfinite(array).all():
        row = np.argwhere(~np.isfinite(array))[0, 0]
        raise AnalysisError(f"{name} must be finite, but row {row} is {array[row]}")
    return array


def _coordinates(points: ArrayLike, radius: float) -> tuple[Floats, Floats]:
    """Check the points and the radius, and return the points' x and y."""
    if not MIN_RADIUS <= float(radius) <= MAX_RADIUS:
        raise AnalysisError(f"radius must be positive and finite ({MIN_RADIUS} to {MAX_RADIUS}), not {radius}")
    array = _finite("points", points)
    is_empty_list = array.shape == (0,)
    if not is_empty_list and array.shape[1:] != (2,):
        raise AnalysisError(f"points must have shape (hits, 2), not {array.shape}: project the layers onto one plane")
    x, y = np.array(array.reshape(-1, 2).T, order="C")
    return x, y


def _one_per_point(name: str, values: ArrayLike, n_points: int) -> Floats:
    """Check that an argument has a finite number for each point, and return it as an array."""
    array = _finite(name, values)
    if array.shape != (n_points,):
        raise AnalysisError(f"{name} must have one value for each of the {n_points} points, not shape {array.shape}")
    return np.require(array, requirements=["C", "W"])  # any other layout would compile the loops again


def _density_input(
    points: ArrayLike, radius: float, min_points: float, weights: ArrayLike | None
) -> tuple[Floats, Floats, Floats]:
    """Check the arguments of `dbscan`, and return the points' x, y and weight."""
    x, y = _coordinates(points, radius)
    if not 0 < min_points < np.inf:
        raise AnalysisError(f"min_points must be positive and finite, not {min_points}")
    weight = np.ones(len(x)) if weights is None else _one_per_point("weights", weights, len(x))
    if np.any(weight < 0):
        raise AnalysisError(f"weights must not be negative, but row {weight.argmin()} is {weight.min()}")
    return x, y, weight


def _label_events(
    label_event: Callable[[Floats, Floats, Floats], Integers],
    x: Floats,
    y: Floats,
    weight: Floats,
    event: ArrayLike | None,
    threads: int,
) -> Integers:
    """Call `label_event` with the x, y and weight of each event's points, and return all labels in the given order."""
    n_points = len(x)
    if threads < 1:
        raise AnalysisError(f"threads must be 1 or more, not {threads}")
    if event is not None:
        event = np.asarray(event)
        if event.shape != (n_points,) or np.any(event != event):  # only NaN differs from itself
            raise AnalysisError(f"event must have one identifier, not NaN, for each of the {n_points} points")
    if n_points == 0:
        return np.zeros(0, np.int64)
    if event is None:
        return label_event(x, y, weight)

    order, edges = group_by_event(event)
    x, y, weight = x[order], y[order], weight[order]
    sorted_labels = np.empty(n_points, np.int64)

    def label_block(block_edges: Integers) -> None:
        for start, stop in itertools.pairwise(block_edges.tolist()):
            sorted_labels[start:stop] = label_event(x[start:stop], y[start:stop], weight[start:stop])

    # A block is a run of whole events, and all blocks have about as many points.
    block_starts = np.searchsorted(edges, np.linspace(0, n_points, BLOCKS_PER_THREAD * threads + 1))
    blocks = [edges[first : last + 1] for first, last in itertools.pairwise(block_starts)]
    label_event(x[:1], y[:1], weight[:1])  # numba sets itself up at the first call, and not safely for threads
    # The loops release the GIL. Unlike numba's own thread pools, Python's threads are safe in a forked worker.
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(label_block, blocks))  # reading the results raises any thread's error
    labels = np.empty_like(sorted_labels)
    labels[order] = sorted_labels
    return labels
