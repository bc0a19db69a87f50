"""WebDAV against XRootD, and how long Rucio names take. Needs root, as the grid tests do.

python -m benchmarks.grid_storage [selection] [rucio]
"""

import json
import shutil
import subprocess
import sys

import uproot

from benchmarks.timing import data_folder, print_table
from tests.grid.catalogue import Rucio
from tests.grid.conftest import GuardedLaw, temporary_site
from tests.grid.credentials import Authority
from tests.grid.guarded import GuardedStorage
from tests.tasks.studies import own_scores

REPEATS = 3
RELAY_PORT = 11130
# It holds back all that passes, either way, for half the round trip. So TLS and logins pay for it too.
RELAY = f"""
import asyncio, sys
async def forward(reader, writer):
    loop = asyncio.get_running_loop()
    while data := await reader.read(1 << 20):
        loop.call_later(0.025, writer.write, data)
    loop.call_later(0.025, writer.close)
async def connect(reader, writer):
    await asyncio.sleep(0.05)
    server_reader, server_writer = await asyncio.open_connection("127.0.0.1", sys.argv[1], limit=1 << 24)
    await asyncio.gather(forward(reader, server_writer), forward(server_reader, writer), return_exceptions=True)
async def main():
    await (await asyncio.start_server(connect, "127.0.0.1", {RELAY_PORT})).serve_forever()
asyncio.run(main())
"""
SELECT = """
import json, sys, time
from analysis.config import load_config
from analysis.events.plan import make_plan
from analysis.events.readers.files import Chunk
from analysis.events.select import select_chunk
import analysis.storage.webdav, analysis.storage.xrootd
config = load_config("analysis.yaml")
plan = make_plan(config, config.all_datasets["TT"])
local, url, entries = sys.argv[1], sys.argv[2], int(sys.argv[3])
select_chunk(plan, Chunk(local, "", 0, 100))
wall, cpu = time.perf_counter(), time.process_time()
selected = select_chunk(plan, Chunk(url, "", 0, entries))
print(json.dumps([time.perf_counter() - wall, time.process_time() - cpu, len(selected)]))
"""
FIND = """
import time
from analysis.config import load_config
from analysis.events.readers.files import find_files
config = load_config("analysis.yaml")
wall, cpu = time.perf_counter(), time.process_time()
count = sum(len(find_files(dataset, config)) for dataset in config.all_datasets.values())
print([time.perf_counter() - wall, time.process_time() - cpu, count])
"""


def run(law, code, *arguments):
    command = law.python("-c", code, *arguments)
    return json.loads(subprocess.check_output(command, env=law.environment, cwd=law.folder))


def write_in_small_baskets(source, path):
    """Copy a file with a basket for each 500 events, as central NanoAOD has about."""
    with uproot.open(source) as old, uproot.recreate(path) as new:
        arrays = old["Events"].arrays(filter_name=lambda name: not name.startswith("n"), how=dict)
        new.mktree("Events", {name: array.type.content for name, array in arrays.items()})
        for start in range(0, old["Events"].num_entries, 500):
            new["Events"].extend({name: array[start : start + 500] for name, array in arrays.items()})
        sums = old["Runs"].arrays(["genEventSumw"], library="np")
        new.mktree("Runs", {"genEventSumw": "f8"}).extend(sums)


def selection_rows(storage):
    law = GuardedLaw(storage)
    law.renew_proxy()
    shutil.copy(data_folder() / "pythia/analysis.yaml", law.folder)
    disk = storage.disk("proxy")
    shutil.copy(data_folder() / "pythia/TT_1.root", disk / "large_baskets.root")
    write_in_small_baskets(disk / "large_baskets.root", disk / "small_baskets.root")
    storage.launch("relay", "/usr/bin/python3", "-c", RELAY, storage.PORTS["proxy"])
    for name in ("large_baskets.root", "small_baskets.root"):
        entries = uproot.open(disk / name)["Events"].num_entries
        for delay, port in (0, storage.PORTS["proxy"]), (50, RELAY_PORT):
            urls = f"root://localhost:{port}//{name}", f"davs://localhost:{port}/{name}"
            rounds = [[run(law, SELECT, disk / name, url, entries) for url in urls] for _ in range(REPEATS)]
            assert len({selected for pair in rounds for _, _, selected in pair}) == 1
            xrootd, webdav = (min(times) for times in zip(*rounds, strict=True))
            seconds = [f"{wall:.2f} ({cpu:.2f})" for wall, cpu, _ in (xrootd, webdav)]
            yield name, f"{entries:,}", delay, *seconds, f"{webdav[0] / xrootd[0]:.2f}"


def rucio_rows(storage):
    law = GuardedLaw(storage)
    with Rucio(storage) as rucio:
        datasets = {}
        for number in range(100):
            name = f"/Sample{number}/Run3-v1/NANOAODSIM"
            files = {f"/store/mc/Sample{number}/{index}.root": b"" for index in range(200)}
            rucio.add_dataset(name, files, ["T2_Proxy", "T2_ProxyRoot", "T1_Tape"])
            datasets[f"d{number}"] = {"files": name, "process": "SAB"[number % 3], "weight": 1}
        law.write(own_scores(datasets=datasets))
        law.environment |= rucio.environment
        for command in ("first", "later"):
            requests, server_cpu = rucio.requests(), cpu_seconds(rucio.running["server"].pid)
            wall, cpu, count = run(law, FIND)
            server_cpu = cpu_seconds(rucio.running["server"].pid) - server_cpu
            yield command, f"{count:,}", rucio.requests() - requests, f"{wall:.1f}", f"{cpu:.1f}", f"{server_cpu:.1f}"


def cpu_seconds(pid):
    with open(f"/proc/{pid}/stat") as status:
        return sum(map(int, status.read().split()[13:15])) / 100


def main(parts):
    with temporary_site() as site, GuardedStorage(site, Authority(site)) as storage:
        if "selection" in parts:
            header = ["file", "events", "delay, ms", "XRootD, s (CPU)", "WebDAV, s (CPU)", "ratio"]
            print_table(header, selection_rows(storage))
        if "rucio" in parts:
            print_table(["command", "files", "requests", "s", "our CPU, s", "Rucio's CPU, s"], rucio_rows(storage))


if __name__ == "__main__":
    main(sys.argv[1:] or ["selection", "rucio"])
