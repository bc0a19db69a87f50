"""The compiled loop that sends events down boosted trees; in a file of its own because importing numba is slow."""

import numba
import numpy as np
from numpy.typing import NDArray

GROUP = 64


@numba.njit(cache=True, nogil=True)
def sum_leaves(
    features: NDArray,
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
    """A group of events descends in step, with no branch to mispredict; a leaf is its own child."""
    total = np.zeros((len(features), len(baseline))) + baseline
    node = np.empty(GROUP, np.uint32)
    for start in range(0, len(features), GROUP):
        group = features[start : start + GROUP]
        for tree in range(len(root)):
            node[:] = root[tree]
            for _ in range(depth[tree]):
                for event in range(len(group)):
                    here = node[event]
                    x = group[event, feature[here]]
                    right = (x > threshold[here]) | (np.isnan(x) & missing_right[here])
                    node[event] = children[here, np.uint8(right)]
            for event in range(len(group)):
                total[start + event, output[tree]] += value[node[event]]
    return total
