"""The compiled loops that grow one tree on binned inputs.

A tree learns one class. With p an event's probability of that class so far, and y one if it is a member and else zero,
the event's loss has the gradient weight * (p - y) and the Hessian weight * p * (1 - p) by the class's logit. If these
sum to G and H in a leaf, Newton's step is -G / (H + penalty), and twice the fall of the loss is G^2 / (H + penalty).
See Chen and Guestrin, arXiv:1603.02754, section 2.2.

The loops assign single elements, never slices, which would take numba five times as long to compile.
"""

import numba
import numpy as np
from numpy.typing import NDArray

MISSING = 64  # the bin of a missing value; the others lie below
NO_BIN = 255  # no value has this one
GRADIENT, HESSIAN, COUNT = range(3)  # the three sums that a histogram holds for each bin of each input
MIN_HESSIAN = 1e-3  # of a leaf
MIN_GAIN = 1e-9  # of a split; any less is a rounding error
BLOCK_EVENTS = 8192  # their leaves stay in the processor's cache
# A tree is a table with one row a node, and these columns. A node cuts on the input COLUMN: bins up to BIN go to the
# node LEFT, and the others to the node after it. A leaf has LEFT == 0, since the root is no node's child.
COLUMN, BIN, MISSING_RIGHT, LEFT, DEPTH = range(5)

compiled = numba.njit(cache=True, nogil=True, error_model="numpy")


@compiled
def bins_of(inputs: NDArray, edges: NDArray) -> NDArray:
    """Return the bin of each value: how many of its row's edges lie below it. Counting is faster than a search."""
    bins = np.empty(inputs.shape, np.uint8)
    for row in range(len(inputs)):
        row_edges = edges[row]
        for event, value in enumerate(inputs[row]):
            n_below = np.int32(0)
            for index in range(len(row_edges)):
                n_below += np.int32(row_edges[index] < value)
            bins[row, event] = n_below if np.isfinite(value) else MISSING
    return bins


@compiled
def gather(bins: NDArray, rows: NDArray, columns: NDArray) -> NDArray:
    """Return bins[rows][:, columns], several times faster than numpy does."""
    chosen = np.empty((len(rows), len(columns)), np.uint8)
    for index, row in enumerate(rows):
        event_bins = bins[row]
        for position in range(len(columns)):
            chosen[index, position] = event_bins[np.uint64(columns[position])]
    return chosen


@compiled
def draw(
    is_member: NDArray, weight: NDArray, probability: NDArray, n_wanted: float, start: float
) -> tuple[NDArray, NDArray]:
    """Draw the events that choose a tree's cuts, each by how much it can move the tree.

    They are taken at even steps along the sum of their chances, which varies less than independent draws do.

    Args:
        is_member, weight, probability: Each event's y, weight and p.
        n_wanted: About so many are drawn.
        start: A random number from 0 to 1, at which that sum starts.

    Returns:
        The indices of the drawn events, and a row of (gradient, Hessian, count) for each, reweighted to stand for all.
    """
    n_events = len(is_member)
    importance = np.empty(n_events, np.float32)
    total_importance = 1e-30  # never zero
    for event in range(n_events):
        p = probability[event]
        residual = p - is_member[event]
        importance[event] = weight[event] * np.sqrt(residual**2 + np.float32(0.1) * p * (1 - p))
        total_importance += importance[event]
    chance_per_importance = n_wanted / total_importance

    rows = np.empty(n_events, np.uint32)
    sums = np.empty((n_events, 3), np.float32)
    n_drawn = 0
    summed_chance = start
    for event in range(n_events):
        chance = 1.0 if n_wanted >= n_events else min(importance[event] * chance_per_importance, 1.0)
        summed_chance += chance
        if summed_chance >= 1:
            summed_chance -= 1
            p = probability[event]
            drawn_weight = weight[event] / chance
            rows[n_drawn] = event
            sums[n_drawn, GRADIENT] = drawn_weight * (p - is_member[event])
            sums[n_drawn, HESSIAN] = drawn_weight * p * (1 - p)
            sums[n_drawn, COUNT] = 1 / chance
            n_drawn += 1
    return rows[:n_drawn], sums[:n_drawn]


@compiled
def _fill(histogram: NDArray, bins: NDArray, sums: NDArray, events: NDArray) -> None:
    """Overwrite a histogram, indexed as [input, bin, sum], with the sums of these events."""
    histogram.fill(0)
    for event in events:
        gradient, hessian, count = sums[event, GRADIENT], sums[event, HESSIAN], sums[event, COUNT]
        event_bins = bins[event]
        for column in range(len(event_bins)):
            histogram[column, event_bins[column], GRADIENT] += gradient
            histogram[column, event_bins[column], HESSIAN] += hessian
            histogram[column, event_bins[column], COUNT] += count


@compiled
def _best_split(histogram: NDArray, min_count: float, penalty: float) -> tuple[float, int, int, bool]:
    """Return a node's best cut: its gain, its input, the last bin on the left, and whether missing values go right.

    The gain is G^2 / (H + penalty) of the two sides, less that of the whole node. It is zero if no cut is allowed.
    """
    best_gain, best_column, best_bin, best_missing_right = 0.0, 0, 0, False
    # The bins of any one input hold all events.
    gradient = histogram[0, :, GRADIENT].sum()
    hessian = histogram[0, :, HESSIAN].sum()
    count = histogram[0, :, COUNT].sum()
    unsplit = gradient**2 / (hessian + penalty)
    for column in range(len(histogram)):
        missing = histogram[column, MISSING]
        has_missing = missing[COUNT] > 0.5  # a subtraction may have left a rounding error in place of zero
        for missing_left in range(2 if has_missing else 1):
            left_gradient = missing[GRADIENT] * missing_left
            left_hessian = missing[HESSIAN] * missing_left
            left_count = missing[COUNT] * missing_left
            for last_left in range(MISSING):
                left_gradient += histogram[column, last_left, GRADIENT]
                left_hessian += histogram[column, last_left, HESSIAN]
                left_count += histogram[column, last_left, COUNT]
                right_hessian = hessian - left_hessian
                if min(left_count, count - left_count) < min_count or min(left_hessian, right_hessian) < MIN_HESSIAN:
                    continue
                right_gradient = gradient - left_gradient
                left_term = left_gradient**2 / (left_hessian + penalty)
                right_term = right_gradient**2 / (right_hessian + penalty)
                gain = left_term + right_term - unsplit
                if gain > best_gain:
                    best_gain, best_column, best_bin = gain, column, last_left
                    # If no value was missing here, one that is missing later follows the majority.
                    best_missing_right = missing_left == 0 if has_missing else left_count < count / 2
    return best_gain, best_column, best_bin, best_missing_right


@compiled
def _partition(events: NDArray, bins: NDArray, last_left: int, missing_right: bool, spare: NDArray) -> np.int64:
    """Move the events that go left to the front, and return how many they are. Each side keeps its order."""
    n_left = n_right = np.uint64(0)
    for event in events:
        goes_right = missing_right if bins[event] == MISSING else bins[event] > last_left
        # The event is written to both sides, and only one counts it. That is faster than a branch.
        events[n_left] = spare[n_right] = event
        n_left += np.uint64(not goes_right)
        n_right += np.uint64(goes_right)
    for index in range(n_right):
        events[n_left + index] = spare[index]
    return np.int64(n_left)


@compiled
def _subtract(histogram: NDArray, part: NDArray) -> None:
    for index in range(len(histogram)):
        histogram[index] -= part[index]


@compiled
def grow(bins: NDArray, sums: NDArray, max_leaves: int, min_count: float, penalty: float) -> NDArray:
    """Return a tree's table. The leaf that gains most is split, until there are `max_leaves` or none gains.

    Args:
        bins: One row an event.
        sums: Each event's gradient, Hessian and count, as from `draw`.
        max_leaves: The most leaves.
        min_count: The fewest events in a leaf.
        penalty: Is added to a leaf's Hessian.
    """
    n_events, n_inputs = bins.shape
    max_nodes = 2 * max_leaves - 1
    tree = np.zeros((max_nodes, 5), np.int64)
    gains = np.zeros(max_nodes, np.float64)  # of each leaf's best cut; zero once it has been split

    # A node's events are events[start[node] : stop[node]], and a leaf's histogram is histograms[slot[node]].
    events = np.empty(n_events, np.uint32)
    for event in range(n_events):
        events[event] = event
    spare = np.empty(n_events, np.uint32)
    start = np.zeros(max_nodes, np.int64)
    stop = np.zeros(max_nodes, np.int64)
    slot = np.zeros(max_nodes, np.int64)
    histograms = np.empty((max_leaves, n_inputs, MISSING + 1, 3), np.float64)

    stop[0] = n_events
    _fill(histograms[0], bins, sums, events)
    n_nodes = 1
    while n_nodes < max_nodes:
        for node in range(max(n_nodes - 2, 0), n_nodes):  # the root, and later the two newest leaves
            gain, column, last_left, missing_right = _best_split(histograms[slot[node]], min_count, penalty)
            gains[node] = gain
            tree[node, COLUMN] = column
            tree[node, BIN] = last_left
            tree[node, MISSING_RIGHT] = missing_right
        parent = np.argmax(gains)
        if gains[parent] <= MIN_GAIN:
            break

        left, right = n_nodes, n_nodes + 1
        n_nodes += 2
        gains[parent] = 0
        cut = tree[parent]
        cut[LEFT] = left
        tree[left, DEPTH] = tree[right, DEPTH] = cut[DEPTH] + 1

        parent_events = events[start[parent] : stop[parent]]
        n_left = _partition(parent_events, bins[:, cut[COLUMN]], cut[BIN], cut[MISSING_RIGHT] > 0, spare)
        start[left] = start[parent]
        stop[left] = start[right] = start[parent] + n_left
        stop[right] = stop[parent]

        # Only the smaller child is filled, into the next free slot. The larger one is what remains of the parent.
        small, large = (left, right) if 2 * n_left < len(parent_events) else (right, left)
        slot[small] = right // 2
        slot[large] = slot[parent]
        small_histogram = histograms[slot[small]]
        _fill(small_histogram, bins, sums, events[start[small] : stop[small]])
        _subtract(histograms[slot[large]].ravel(), small_histogram.ravel())
    return tree[:n_nodes]


@compiled
def leaves_of(tree: NDArray, bins: NDArray) -> NDArray:
    """Return the leaf of every event. `bins` has one column an event.

    Each cut makes one pass over all events, and moves those that are at its node. Without branches, that is fastest.
    """
    node_of_event = np.zeros(bins.shape[1], np.uint16)
    for start in range(0, len(node_of_event), BLOCK_EVENTS):
        block_nodes = node_of_event[start : start + BLOCK_EVENTS]
        for node in range(len(tree)):
            if tree[node, LEFT] == 0:
                continue
            block_bins = bins[tree[node, COLUMN], start : start + BLOCK_EVENTS]
            # Small types let the processor work on many events at once.
            parent = np.uint16(node)
            left = np.uint16(tree[node, LEFT])
            last_left = np.uint8(tree[node, BIN])
            also_left = np.uint8(NO_BIN if tree[node, MISSING_RIGHT] else MISSING)
            for event in range(len(block_nodes)):
                goes_right = (block_bins[event] > last_left) & (block_bins[event] != also_left)
                child = np.uint16(left + np.uint16(goes_right))
                block_nodes[event] = child if block_nodes[event] == parent else block_nodes[event]
    return node_of_event


@compiled
def leaf_values(
    leaf: NDArray, n_nodes: int, is_member: NDArray, weight: NDArray, probability: NDArray, penalty: float
) -> NDArray:
    """Return Newton's step for each node, from all events and not only those that were drawn. Only leaves have one."""
    gradient = np.zeros(n_nodes)
    hessian = np.zeros(n_nodes)
    for event in range(len(leaf)):
        p = probability[event]
        gradient[leaf[event]] += weight[event] * (p - is_member[event])
        hessian[leaf[event]] += weight[event] * p * (1 - p)
    values = np.empty(n_nodes)
    for node in range(n_nodes):
        values[node] = gradient[node] / -(hessian[node] + penalty)
    return values
