"""How fast is a whole asymptotic limit, against one hypothesis test of pyhf? And do they agree?

The comparison uses K-means bins of the scores sample; the growth with the number of bins, generated templates.
"""

import time

import numpy as np
import pyhf

from analysis.inference import ChannelTemplates, build_workspace, upper_limit
from benchmarks.shape_noise import PROCESSES, RATES, Events, cluster
from benchmarks.timing import best_time, print_table
from tests.inference.models import search_workspace


def pyhf_test(workspace, mu):
    """CLs at `mu` and the CPU time of the test alone, without building the model."""
    spec = pyhf.Workspace(workspace)
    model = spec.model()
    data = spec.data(model)
    start = time.process_time()
    cls = float(pyhf.infer.hypotest(mu, data, model))
    return cls, time.process_time() - start


def limit_time(workspace, repeats=20):
    return best_time(lambda: upper_limit(workspace, calculator="asymptotic"), repeats)


def by_default(workspace):
    return f"{best_time(lambda: upper_limit(workspace), 2) * 1e3:,.0f} ms, {upper_limit(workspace).calculator}"


def main():
    events, rows = Events("fit.parquet"), []
    for k in (25, 250):
        bins = cluster(k, events)
        yields, variances, _ = events.templates(bins)
        for name, data in (("Asimov", None), ("Poisson", np.random.default_rng(0).poisson(yields.sum(axis=0)))):
            channel = ChannelTemplates("all", yields, variances, data=data)
            workspace = build_workspace([channel], PROCESSES, ["VH"], RATES).workspace
            ours = limit_time(workspace)
            cls, theirs = pyhf_test(workspace, upper_limit(workspace, calculator="asymptotic").observed)
            against = f"{theirs:.2f} s", f"{theirs / ours:,.0f}", f"{cls:.5f}"
            rows.append([bins, name, f"{ours * 1e3:.2f} ms", *against, by_default(workspace)])
    header = ["our six limits", "one pyhf test (numpy)", "ratio", "pyhf's CLs at our limit", "by default"]
    print_table(["bins", "data", *header], rows)
    print()
    times = {bins: limit_time(search_workspace(bins), 5) for bins in (250, 1_000, 5_000, 50_000)}
    rows = [[bins, f"{seconds * 1e3:.1f} ms", f"{seconds / bins * 1e6:.1f}"] for bins, seconds in times.items()]
    print_table(["bins", "our limits (Asimov data)", "microseconds a bin"], rows)


if __name__ == "__main__":
    main()
