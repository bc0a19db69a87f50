"""What does a toy cost, against Combine's and pyhf's? And a whole limit with its bands, good to 1%?

Combine cannot be installed with pip. Its times are from another machine, on which our asymptotic limit
at 250 bins took 1.7 ms. They are given as they are, and scaled by that limit's time here.
"""

import time

import numpy as np
import pyhf

from analysis.inference import cls, upper_limit
from benchmarks.timing import best_time, data_folder, print_table
from tests.inference.models import combine_case, search_workspace

COMBINE = {"few_events": 1.0e-3, "bins_25": 3.3e-3, "bins_250": 27e-3}  # seconds a toy of HybridNew
YARDSTICK = 1.7e-3
PYHF_TOYS = {"few_events": 20, "bins_25": 10, "bins_250": 1}
TOYS = 2_000


def pyhf_toy(workspace, mu, toys):
    """The CPU time of one toy: its two fits."""
    spec = pyhf.Workspace(workspace)
    model = spec.model()
    config = model.config
    start_values = np.array(config.suggested_init())
    start_values[config.poi_index] = mu
    drawn, start = model.make_pdf(start_values).sample((toys,)), time.process_time()
    for data in drawn:
        limits = config.suggested_bounds(), config.suggested_fixed()
        pyhf.infer.test_statistics.qmu_tilde(mu, data, model, config.suggested_init(), *limits)
    return (time.process_time() - start) / toys


def main():
    blind = search_workspace(250)
    yardstick = best_time(lambda: upper_limit(blind, calculator="asymptotic"), 50)
    print(f"The asymptotic limit at 250 bins takes {yardstick * 1e3:.2f} ms.\n")
    rows = []
    for name, theirs in COMBINE.items():
        workspace, combine = combine_case(data_folder(), name)
        mu, scaled = combine["toy_cls"][0]["mu"], theirs * yardstick / YARDSTICK
        ours = best_time(lambda: cls(workspace, mu, "toys", TOYS), 3) / (2 * TOYS)  # noqa: B023
        peer, start = pyhf_toy(workspace, mu, PYHF_TOYS[name]), time.process_time()
        limit = upper_limit(workspace, calculator="toys")
        whole = f"{time.process_time() - start:.2f} s, {limit.toys.total:,} toys"
        ratios = [f"{other / ours:,.0f}" for other in (theirs, scaled, peer)]
        rows.append([len(workspace["observations"][0]["data"]), f"{ours * 1e6:.0f} µs", *ratios, whole])
    print_table(["bins", "our toy", "Combine's / ours", "the same, scaled", "pyhf's / ours", "six limits to 1%"], rows)


if __name__ == "__main__":
    main()
