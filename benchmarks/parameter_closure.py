"""Do the intervals of two EFT coefficients cover, at the Standard Model and away from it?

Each simulation is drawn anew, trains its own network and fits its own bins. The data are drawn from the truth.
"""

import argparse
import os
import tempfile
from pathlib import Path

import luigi
import numpy as np

import tasks
from analysis.inference import measure_parameters
from benchmarks.parameter_bins import TOYS, bins_of_truth
from benchmarks.timing import print_table
from benchmarks.two_strengths import mean_and_error
from tests.signals.eft_toys import Truth, write_analysis

TOY = TOYS["angles2"]
TRUE_VALUES = [(0.0, 0.0), (0.4, -0.3)]
METHOD, K = "fisher", 25


def simulated_workspace(folder, events, seed):
    folder.mkdir()
    write_analysis(TOY, folder, events, seed, classifier={"folds": 2, "seed": seed})
    task = tasks.BuildHistograms(config=str(folder / "analysis.yaml"), method=METHOD, k=K)
    assert luigi.build([task], workers=1)
    return task.parameters_workspace().load()


def fitted(workspace, counts, true_values):
    """For each coefficient its best value, and whether its 68% and its 95% interval cover."""
    (channel,) = workspace["channels"]
    observed = workspace | {"observations": [{"name": channel["name"], "data": counts.tolist()}]}
    parameters = measure_parameters(observed, calculator="asymptotic", contours=False).parameters
    rows = []
    for name, true_value in zip(TOY.names, true_values, strict=True):
        intervals = parameters[name].interval_68, parameters[name].interval_95
        covers = [any(low <= true_value <= high for low, high in pieces) for pieces in intervals]
        rows.append([parameters[name].value, *covers])
    return rows


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--simulations", type=int, default=60)
    parser.add_argument("--datasets", type=int, default=8, help="for each simulation and each true value")
    parser.add_argument("--events", type=int, default=20_000, help="of the signal, and as many of the background")
    arguments = parser.parse_args()
    rng = np.random.default_rng(0)

    results = {true_values: [] for true_values in TRUE_VALUES}
    with tempfile.TemporaryDirectory() as root:
        os.environ["CLUSTERBIN_OUTPUT"] = f"{root}/output"
        for seed in range(arguments.simulations):
            folder = Path(root, str(seed))
            workspace = simulated_workspace(folder, arguments.events, seed)
            truth = Truth(TOY, events=100_000, seed=10_000 + seed)
            background, terms = truth.in_bins(bins_of_truth(folder, truth, METHOD, K))
            for true_values, fits in results.items():
                expected = background + terms @ TOY.terms_at(true_values)
                fits += [fitted(workspace, rng.poisson(expected), true_values) for _ in range(arguments.datasets)]

    rows = []
    for true_values, fits in results.items():
        for name, true_value, columns in zip(TOY.names, true_values, np.transpose(fits, (1, 2, 0)), strict=True):
            means = [mean_and_error(column, arguments.simulations) for column in columns]
            rows.append([name, true_value, f"{columns[0].std():.3f}", *means])
    print_table(["coefficient", "true", "spread", "mean of the fits", "covered, of 0.683", "covered, of 0.95"], rows)


if __name__ == "__main__":
    main()
