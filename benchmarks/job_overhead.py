"""What a job costs on a stock HTCondor pool that shares nothing with the submit node. Needs root, as the grid tests do.

python -m benchmarks.job_overhead
"""

import re
import statistics

from tests.grid.conftest import GridLaw, temporary_site
from tests.grid.daemons import HTCondor, Storage
from tests.tasks.law_runner import ROOT
from tests.tasks.studies import small_demo

STUDIES = {
    "built-in selection": ("vh_bb", "ScoreEvents"),
    "own selection, with coffea": ("selection.py:select", "SelectEvents"),
}


def job_costs(site, folder):
    """The MB that reach a worker, the seconds until its work starts and until it ends, and its CPU seconds."""
    carried = re.search(r"transfer_input_files = (.*)", next(folder.rglob("jobs.sub")).read_text())[1].split(",")
    logs = [path.read_text() for path in folder.rglob("job_*.log")]
    fetched = max(sum(map(int, re.findall(r"fetched \S+: (\d+) bytes", log))) for log in logs)
    megabytes = (fetched + sum(folder.joinpath(path).stat().st_size for path in carried)) / 1e6
    times = [[float(re.search(rf"work {when} after (\S+) s", log)[1]) for log in logs] for when in ("starts", "ends")]
    history = ("-constraint", f'ClusterbinWorkflow == "{folder.name}"', "-af", "RemoteUserCpu + RemoteSysCpu")
    times.append(list(map(float, site.run("condor_history", *history).split())))
    return f"{megabytes:.0f}", *(f"{statistics.median(each):.1f}" for each in times)


def main():
    print("| study | task | MB | work starts, s | job ends, s | CPU of the job, s |\n|---|---|---|---|---|---|")
    with temporary_site() as site, Storage(site) as storage, HTCondor(site):
        law = GridLaw(storage, "alone")
        law.write((ROOT / "analysis/demo/selection.py").read_text(), "selection.py")
        for study, (selection, task) in STUDIES.items():
            known = set(law.jobs.iterdir())
            law.write(small_demo(selection=selection, batch={"chunks_per_job": 4, "memory_gb": 2}))
            law.run("SimulateEvents")
            law.run(task, "--workflow", "htcondor")
            for folder in sorted(set(law.jobs.glob("*_*")) - known):
                print("", study, folder.name.partition("_")[0], *job_costs(site, folder), "", sep=" | ", flush=True)


if __name__ == "__main__":
    main()
