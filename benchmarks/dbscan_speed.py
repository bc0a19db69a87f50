"""How fast is our DBSCAN on one thread, and how much memory does it take? Needs `pip install dbscan`."""

import os
import subprocess
import sys

import numpy as np
from numba import njit
from sklearn.cluster import DBSCAN

from analysis.calorimeter import cone, core_points, dbscan, simulate_showers
from benchmarks.timing import best_time, data_folder, print_table

MEMORY_SCRIPT = """
import re, numpy as np
from {module} import {name}
peak = lambda: int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) / 1024
run = lambda points: {call}
points = np.random.default_rng(0).uniform(0, {side}, ({size}, 2))
run(points[:1000])
before = peak()
run(points)
print(f"{{peak() - before:.0f}} MB")
"""


@njit
def window_search(x, y, first, last, radius, min_points):
    """Textbook DBSCAN, which looks for the neighbours of hit i among the hits first[i] to last[i]."""
    labels, seen = np.full(len(x), -1), np.zeros(len(x), np.bool_)
    neighbours, pending, clusters = np.empty(len(x), np.int64), np.empty(len(x), np.int64), 0
    for seed in range(len(x)):
        if seen[seed]:
            continue
        seen[seed], pending[0], waiting = True, seed, 1
        while waiting:
            waiting -= 1
            hit, count = pending[waiting], 0
            hit_x, hit_y = x[hit], y[hit]
            for other in range(first[hit], last[hit]):
                if (hit_x - x[other]) ** 2 + (hit_y - y[other]) ** 2 <= radius**2:
                    neighbours[count] = other
                    count += 1
            for other in neighbours[: count if count >= min_points else 0]:
                if labels[other] < 0:
                    labels[other] = clusters
                if not seen[other]:
                    seen[other], pending[waiting] = True, other
                    waiting += 1
        clusters += labels[seed] == clusters
    return labels


def unsorted_search(points, radius, min_points):
    first, last = (np.full(len(points), edge, np.uint32) for edge in (0, len(points)))
    return window_search(*points.T.copy(), first, last, radius, min_points)


def sorted_search(points, radius, min_points):
    """Rank the hits by distance from the centre: that of a neighbour differs by at most the radius."""
    distance = np.hypot(*(points - points.mean(axis=0)).T)
    order = np.argsort(distance)
    ranked, reach = distance[order], radius * 1.000001
    first, last = (np.searchsorted(ranked, ranked + shift).astype(np.uint32) for shift in (-reach, reach))
    labels = np.empty(len(points), np.int64)
    labels[order] = window_search(*points[order].T.copy(), first, last, radius, min_points)
    return labels


def side_by_side(points, tile, pitch):
    return points + pitch * np.column_stack(np.divmod(tile, int(np.ceil(np.sqrt(tile.max() + 1)))))


def samples(size):
    """Name, points, DBSCAN's radius and min_points, and the cone's energies, radius and seed energy."""
    rng = np.random.default_rng(0)
    hits = simulate_showers(size // 4000, 200)[:size]
    yield "showers, pile-up 200", side_by_side(hits.points, hits.event, 60), 1.5, 40, (hits.energy, 3.8, 0.3)
    energy = rng.exponential(1, size)  # 5% of these exceed 3 and are seeds
    toy = np.loadtxt(data_folder() / "public" / "hits" / "toyDetector_10000.csv", delimiter=",", skiprows=1)[:, :2]
    tile, row = np.divmod(np.arange(size), len(toy))
    yield "toy detector", side_by_side(toy[row], tile, 500), 3.0, 5, (energy, 9, 3)
    for neighbours in (3, 20):
        points = rng.uniform(0, np.sqrt(size * np.pi / neighbours), (size, 2))
        yield f"uniform, {neighbours} neighbours", points, 1.0, max(5, neighbours), (energy, 3, 3)


def compare(name, points, radius, min_points, cone_arguments):
    import dbscan as package

    labels, core = dbscan(points, radius, min_points), core_points(points, radius, min_points)
    ours = best_time(lambda: dbscan(points, radius, min_points), 15)
    row = [name, f"{len(points):,}", f"{1000 * ours:.2f} ms"]
    peers = [
        (lambda: DBSCAN(radius, min_samples=min_points).fit_predict(points), 3),
        (lambda: package.DBSCAN(points, radius, min_points)[0], 3),
        (lambda: sorted_search(points, radius, min_points), 3),
        (lambda: unsorted_search(points, radius, min_points), 1),
    ]
    for peer, repeats in peers:
        found = []
        time = best_time(lambda peer=peer, found=found: found.append(peer()), repeats)
        matches = set(zip(labels[core], found[0][core], strict=True))
        same = np.array_equal(found[0] < 0, labels < 0) and len(matches) == labels.max() + 1 == found[0].max() + 1
        row.append(f"{1000 * time:,.0f} ms ({time / ours:,.0f}x){'' if same else ', other clusters'}")
    time = best_time(lambda: cone(points, *cone_arguments), 15)
    return [*row, f"{1000 * time:.2f} ms (ours takes {ours / time:.1f}x)"]


def memory(size, side, module="analysis.calorimeter", name="dbscan", call="dbscan(points)"):
    script = MEMORY_SCRIPT.format(size=size, side=side, module=module, name=name, call=call)
    return subprocess.check_output([sys.executable, "-c", script], text=True).strip()


def dense_row(size):
    points = np.random.default_rng(0).uniform(0, 10, (size, 2))
    peer = memory(size, 10, "sklearn.cluster", "DBSCAN", "DBSCAN(1).fit(points)") if size <= 20_000 else "not run"
    time = best_time(lambda: dbscan(points))
    return f"{size:,}", f"{1000 * time:.1f} ms", memory(size, 10), peer, memory(size, np.sqrt(size))


def main():
    os.environ["PARLAY_NUM_THREADS"] = "1"  # the dbscan package's threads
    unsorted_search(np.zeros((2, 2)), 1.0, 5)
    header = ["hits", "number", "ours", "scikit-learn", "dbscan package", "sorted search", "unsorted search", "cone"]
    print_table(header, [compare(*sample) for size in (20_000, 200_000) for sample in samples(size)])
    print()
    header = ["hits", "dense: our time", "dense: our memory", "dense: scikit-learn's memory", "sparse: our memory"]
    print_table(header, map(dense_row, (20_000, 200_000, 2_000_000)))


if __name__ == "__main__":
    main()
