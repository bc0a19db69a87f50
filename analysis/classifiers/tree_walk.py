"""The compiled loop that sends events down boosted trees; in a file of its own because importing numba is slow."""

import numba
import numpy as np
from numpy.typing import NDArray

GROUP = 64  # events that descend a tree in step


@numba.njit(cache=True, nogil=True)
def sum_leaves(
    inputs: NDArray,
    baseline: NDArray,
    root: NDArray,
    depth: NDArray,
    output: NDArray,
    feature: NDArray,
    threshold: NDArray,
    missing_right: NDArray,
    children: NDArray,
    value: NDArray,
) -> NDArray:
    """Return the logits, with one row an event: the baseline plus the values of the leaves that the event reaches.

    A group of events descends in step, so that the processor has no branch to mispredict. An event that reaches its
    leaf early stays there, because a leaf is its own child.

    Args:
        inputs: One row an event. NaN is a missing value.
        baseline: Each class's logit before any tree.
        root: Each tree's first node.
        depth: Each tree's longest way from the root to a leaf.
        output: The class to whose logit each tree adds.
        feature: The column of inputs on which each node cuts.
        threshold: Each node's cut. Larger inputs go to the right.
        missing_right: Whether a missing input goes to the right at each node.
        children: Each node's left and right child.
        value: What each leaf adds to the logit.
    """
    logits = np.zeros((len(inputs), len(baseline))) + baseline
    node_of_event = np.empty(GROUP, np.uint32)
    for start in range(0, len(inputs), GROUP):
        group = inputs[start : start + GROUP]
        for tree in range(len(root)):
            node_of_event[:] = root[tree]
            for _ in range(depth[tree]):
                for event in range(len(group)):
                    node = node_of_event[event]
                    x = group[event, feature[node]]
                    goes_right = (x > threshold[node]) | (np.isnan(x) & missing_right[node])
                    node_of_event[event] = children[node, np.uint8(goes_right)]
            for event in range(len(group)):
                leaf = node_of_event[event]
                logits[start + event, output[tree]] += value[leaf]
    return logits
