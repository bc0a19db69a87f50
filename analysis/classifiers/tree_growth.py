"""The compiled loops that grow one tree on binned inputs.

They assign single elements, never slices, which would take numba five times as long to compile.
"""

import numba
import numpy as np
from numpy.typing import NDArray

MISSING = 64  # the bin of a missing value; the others lie below
GRADIENT, HESSIAN, COUNT = 0, 1, 2
MIN_HESSIAN = 1e-3
# The columns of a tree's table. Bins up to BIN go to the node LEFT, the others to the node after it.
COLUMN, BIN, MISSING_RIGHT, LEFT, DEPTH = range(5)

compiled = numba.njit(cache=True, nogil=True, error_model="numpy")


@compiled
def bins_of(inputs: NDArray, edges: NDArray) -> NDArray:
    """How many of its row's edges lie below each value. Counting them is faster than a search."""
    bins = np.empty(inputs.shape, np.uint8)
    for row in range(len(inputs)):
        own = edges[row]
        for event, value in enumerate(inputs[row]):
            below = np.int32(0)
            for index in range(len(own)):
                below += np.int32(own[index] < value)
            bins[row, event] = below if np.isfinite(value) else MISSING
    return bins


@compiled
def gather(bins: NDArray, rows: NDArray, columns: NDArray) -> NDArray:
    """bins[rows][:, columns], several times faster."""
    chosen = np.empty((len(rows), len(columns)), np.uint8)
    for index, row in enumerate(rows):
        own = bins[row]
        for position in range(len(columns)):
            chosen[index, position] = own[np.uint64(columns[position])]
    return chosen


@compiled
def draw(
    label: NDArray, weight: NDArray, probability: NDArray, n_events: float, start: float
) -> tuple[NDArray, NDArray]:
    """About `n_events` events, and their gradient, Hessian and count, reweighted to stand for all.

    An event is drawn by how much it can move the tree. They are taken at even steps along the sum of that, from
    `start`, which varies less than independent draws do.
    """
    importance, total = np.empty(len(label), np.float32), 1e-30
    for event in range(len(label)):
        p = probability[event]
        importance[event] = weight[event] * np.sqrt((p - label[event]) ** 2 + np.float32(0.1) * p * (1 - p))
        total += importance[event]
    scale = n_events / total
    rows, sums = np.empty(len(label), np.uint32), np.empty((len(label), 3), np.float32)
    drawn, due = 0, start
    for event in range(len(label)):
        chance = 1.0 if n_events >= len(label) else min(importance[event] * scale, 1.0)
        due += chance
        if due >= 1:
            due -= 1
            p, share = probability[event], weight[event] / chance
            rows[drawn] = event
            sums[drawn, GRADIENT] = share * (p - label[event])
            sums[drawn, HESSIAN] = share * p * (1 - p)
            sums[drawn, COUNT] = 1 / chance
            drawn += 1
    return rows[:drawn], sums[:drawn]


@compiled
def _fill(histogram: NDArray, bins: NDArray, sums: NDArray, members: NDArray) -> None:
    histogram.fill(0)
    for member in members:
        gradient, hessian, count = sums[member, GRADIENT], sums[member, HESSIAN], sums[member, COUNT]
        own = bins[member]
        for column in range(len(own)):
            histogram[column, own[column], GRADIENT] += gradient
            histogram[column, own[column], HESSIAN] += hessian
            histogram[column, own[column], COUNT] += count


@compiled
def _best_split(histogram: NDArray, min_count: float, penalty: float) -> tuple[float, int, int, bool]:
    """The gain, the column, the last bin on the left, and whether missing values go to the right."""
    best = 0.0, 0, 0, False
    whole = histogram[0]
    gradient, hessian, count = whole[:, GRADIENT].sum(), whole[:, HESSIAN].sum(), whole[:, COUNT].sum()
    unsplit = gradient**2 / (hessian + penalty)
    for column in range(len(histogram)):
        missing = histogram[column, MISSING]
        has_missing = missing[COUNT] > 0.5
        for missing_left in range(2 if has_missing else 1):
            g, h, n = missing[GRADIENT] * missing_left, missing[HESSIAN] * missing_left, missing[COUNT] * missing_left
            for index in range(MISSING):
                g += histogram[column, index, GRADIENT]
                h += histogram[column, index, HESSIAN]
                n += histogram[column, index, COUNT]
                if min(n, count - n) >= min_count and min(h, hessian - h) >= MIN_HESSIAN:
                    gain = g**2 / (h + penalty) + (gradient - g) ** 2 / (hessian - h + penalty) - unsplit
                    if gain > best[0]:
                        # If none was missing here, one that is follows the majority.
                        best = gain, column, index, not missing_left if has_missing else n < count / 2
    return best


@compiled
def _partition(members: NDArray, bins: NDArray, last_left: int, missing_right: bool, spare: NDArray) -> np.int64:
    """Move the members that go left to the front, in their order; return how many they are."""
    n_left = n_right = np.uint64(0)
    for member in members:
        right = missing_right if bins[member] == MISSING else bins[member] > last_left
        members[n_left] = spare[n_right] = member
        n_left += np.uint64(not right)
        n_right += np.uint64(right)
    for index in range(n_right):
        members[n_left + index] = spare[index]
    return np.int64(n_left)


@compiled
def _subtract(histogram: NDArray, part: NDArray) -> None:
    for index in range(len(histogram)):
        histogram[index] -= part[index]


@compiled
def grow(bins: NDArray, sums: NDArray, max_leaves: int, min_count: float, penalty: float) -> NDArray:
    """Split the leaf that gains most, until there are `max_leaves`. Returns a table with one row a node.

    Args:
        bins: One row an event.
        sums: As from `draw`.
        max_leaves: The most leaves.
        min_count: The fewest events in a leaf.
        penalty: Is added to a leaf's Hessian.
    """
    size = 2 * max_leaves - 1
    tree, gains = np.zeros((size, 5), np.int64), np.zeros(size, np.float64)
    members, spare = np.empty(len(bins), np.uint32), np.empty(len(bins), np.uint32)
    for event in range(len(bins)):
        members[event] = event
    # A node's events are members[start:stop], and its histogram is histograms[slot].
    start, stop, slot = np.zeros(size, np.int64), np.zeros(size, np.int64), np.zeros(size, np.int64)
    histograms = np.empty((max_leaves, bins.shape[1], MISSING + 1, 3), np.float64)
    stop[0], n_nodes = len(bins), 1
    _fill(histograms[0], bins, sums, members)
    while n_nodes < size:
        for node in range(max(n_nodes - 2, 0), n_nodes):
            best = _best_split(histograms[slot[node]], min_count, penalty)
            gains[node], tree[node, COLUMN], tree[node, BIN], tree[node, MISSING_RIGHT] = best
        parent, left, right = np.argmax(gains), n_nodes, n_nodes + 1
        if gains[parent] <= 1e-9:
            break
        own, split = members[start[parent] : stop[parent]], tree[parent]
        n_left = _partition(own, bins[:, split[COLUMN]], split[BIN], split[MISSING_RIGHT] > 0, spare)
        start[left], stop[right] = start[parent], stop[parent]
        stop[left] = start[right] = start[parent] + n_left
        tree[left, DEPTH] = tree[right, DEPTH] = split[DEPTH] + 1
        gains[parent], split[LEFT] = 0, left
        # Only the smaller child is filled: the larger one is what remains of the parent.
        small, large = (left, right) if 2 * n_left < len(own) else (right, left)
        slot[small], slot[large] = right // 2, slot[parent]
        _fill(histograms[slot[small]], bins, sums, members[start[small] : stop[small]])
        _subtract(histograms[slot[large]].ravel(), histograms[slot[small]].ravel())
        n_nodes += 2
    return tree[:n_nodes]


@compiled
def leaves_of(tree: NDArray, bins: NDArray) -> NDArray:
    """The leaf of every event, with one column of `bins` an event. A pass a split, without branches, is fastest."""
    leaf = np.zeros(bins.shape[1], np.uint16)
    for start in range(0, len(leaf), 8192):
        here = leaf[start : start + 8192]
        for node in range(len(tree)):
            if not tree[node, LEFT]:
                continue
            own = bins[tree[node, COLUMN], start : start + 8192]
            parent, left, last_left = np.uint16(node), np.uint16(tree[node, LEFT]), np.uint8(tree[node, BIN])
            also_left = np.uint8(255 if tree[node, MISSING_RIGHT] else MISSING)
            for event in range(len(here)):
                right = np.uint16((own[event] > last_left) & (own[event] != also_left))
                here[event] = np.uint16(left + right) if here[event] == parent else here[event]
    return leaf


@compiled
def leaf_values(
    leaf: NDArray, n_nodes: int, label: NDArray, weight: NDArray, probability: NDArray, penalty: float
) -> NDArray:
    """Newton's step for each leaf, from all events and not only those that were drawn."""
    gradient, hessian = np.zeros(n_nodes), np.zeros(n_nodes)
    for event in range(len(leaf)):
        p = probability[event]
        gradient[leaf[event]] += weight[event] * (p - label[event])
        hessian[leaf[event]] += weight[event] * p * (1 - p)
    for node in range(n_nodes):
        gradient[node] /= -(hessian[node] + penalty)
    return gradient
