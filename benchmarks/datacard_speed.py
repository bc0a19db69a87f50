"""How long does CMS's VH(bb) datacard take here, in Combine and in rabbit? Name the programs as arguments.

`combine` and `text2workspace.py`, or `rabbit_text2hdf5.py` and `rabbit_fit.py`, must be on PATH.
"""

import os
import resource
import subprocess
import sys
import tarfile
import tempfile
import time
from pathlib import Path

from analysis import inference
from benchmarks.timing import data_folder, print_table

CARD = "vhbb.txt"
RESULTS = {
    "Asymptotic limit with bands": lambda workspace: inference.upper_limit(workspace, calculator="asymptotic").observed,
    "A fit with its covariance": lambda workspace: inference.fit_parameters(workspace).errors["mu"],
    "`best_fit`": lambda workspace: inference.best_fit(workspace).mu,
    "Impacts": lambda workspace: inference.pulls_and_impacts(workspace).mu_error,
    "The default limit": lambda workspace: inference.upper_limit(workspace).observed,
}
COMMANDS = {
    "combine": {
        "Reading the card": f"text2workspace.py {CARD} -o model.root",
        "Asymptotic limit with bands": "combine -M AsymptoticLimits model.root --cminDefaultMinimizerStrategy 0",
    },
    "rabbit": {
        "Reading the card": f"rabbit_text2hdf5.py {CARD} -o . --outname model",
        "A fit with its covariance": "rabbit_fit.py model.hdf5 -t 0 --unblind --paramModel Ones -o .",
    },
}


def timed(function, *arguments):
    start = time.process_time()
    result = function(*arguments)
    return f"{time.process_time() - start:.1f}", result


def ours(folder):
    os.environ["CLUSTERBIN_CACHE"] = str(folder / "cache")
    for label in "Reading the card", "Reading it again":
        seconds, workspace = timed(inference.read_datacard, folder / CARD)
        yield "clusterbin", label, seconds, ""
    for label, result in RESULTS.items():
        seconds, number = timed(result, workspace)
        yield "clusterbin", label, seconds, f"{number:.4f}"


def seconds_of_children():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def theirs(program, folder):
    for label, command in COMMANDS[program].items():
        start = seconds_of_children()
        done = subprocess.run(command.split(), cwd=folder, check=True, capture_output=True, text=True)
        limits = [line.split()[-1] for line in done.stdout.splitlines() if ": r < " in line]
        yield program, label, f"{seconds_of_children() - start:.1f}", ", ".join(limits)


def rows(programs):
    with tempfile.TemporaryDirectory() as scratch:
        with tarfile.open(data_folder() / "datacards" / "vhbb.tar.xz") as archive:
            for member in filter(tarfile.TarInfo.isfile, archive):
                Path(scratch, Path(member.name).name).write_bytes(archive.extractfile(member).read())
        for program in programs:
            yield from ours(Path(scratch)) if program == "clusterbin" else theirs(program, Path(scratch))


if __name__ == "__main__":
    print_table(["Program", "Work", "CPU seconds", "Result"], rows(sys.argv[1:] or ["clusterbin"]))
