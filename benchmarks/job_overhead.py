"""What a job costs on a stock HTCondor pool that shares nothing with the submit node. Needs root, as the grid tests do.

python -m benchmarks.job_overhead
"""

import re

from tests.grid.conftest import GridLaw, temporary_site
from tests.grid.daemons import HTCondor, Storage, wait_for
from tests.grid.studies import Study


def job_costs(law, cache):
    """The MB that one tiny job fetches, the seconds until its work starts, and its CPU seconds."""
    earlier = set(law.jobs.glob("SelectEvents_*"))
    study = Study(law, worker_cache=cache, chunks_per_job=2)
    law.run(study.arguments[0], "--workflow", "htcondor")
    (folder,) = set(law.jobs.glob("SelectEvents_*")) - earlier

    log = next(folder.rglob("job_*.log")).read_text()
    fetched = sum(map(int, re.findall(r"fetched Python: (\d+) bytes", log)))
    start = re.search(r"work starts after (\S+) s", log)[1]
    history = ("-constraint", f'ClusterbinWorkflow == "{folder.name}"', "-af", "RemoteUserCpu + RemoteSysCpu")
    cpu = wait_for(lambda: law.site.run("condor_history", *history).strip())
    return f"{fetched / 1e6:.0f}", start, cpu


def main():
    print("| Python | fetched, MB | work starts, s | CPU of the job, s |\n|---|---|---|---|")
    with temporary_site() as site, Storage(site) as storage, HTCondor(site):
        cache = str(site.make_folder("cache"))
        cases = [
            ("fetched by the job", "alone", "."),
            ("fetched into the worker's cache", "alone", cache),
            ("in the worker's cache", "alone", cache),
            ("used in place", None, "."),
        ]
        for name, server, worker_cache in cases:
            print("", name, *job_costs(GridLaw(storage, server), worker_cache), "", sep=" | ", flush=True)


if __name__ == "__main__":
    main()
