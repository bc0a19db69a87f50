"""How long do the commands of daily work take on the Pythia sample? Each starts where the one before it ended."""

import tempfile

from benchmarks.runs import timed
from benchmarks.timing import data_folder, print_table
from tests.tasks.law_runner import Law

COMMANDS = (
    "SelectEvents",
    "PlotVariable --variable bb_mass",
    "PlotVariable --variable Jet_pt[0]",
    "ComputeLimit",
    "ComputeLimit --set processes.TT.norm_uncertainty=0.3",
    "ComputeProjections",
    "Report",
    "Report --scan",
)


def rows():
    options = "--config", data_folder() / "pythia/analysis.yaml", "--workers", 2
    with tempfile.TemporaryDirectory() as folder:
        for command in COMMANDS:
            run = timed(Law(folder), *command.split(), *options)
            yield f"`{command}`", f"{run.seconds:.1f}", f"{run.peak_gb:.2f}"


if __name__ == "__main__":
    print_table(["`law run`", "seconds", "largest process, GB"], rows())
