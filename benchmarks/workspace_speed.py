"""How fast are published workspaces, and models with many shape uncertainties, against pyhf? How much memory?

pyhf's fastest back end is JAX, which the project does not install: give the Python of an environment with pyhf and
jax as `--jax PYTHON`. Its second test is timed, after the first has compiled the model.
"""

import argparse
import json
import resource
import subprocess
import sys
import time

from analysis.inference import cls, upper_limit
from benchmarks.timing import best_time, data_folder, print_table
from tests.inference.models import search_workspace

PUBLISHED = ["sbottom_A_1300_205_60", "sbottom_C_1600_850_60"]
PEER = """
import json, sys, time, pyhf
backend, mu, tests = sys.argv[1], float(sys.argv[2]), int(sys.argv[3])
pyhf.set_backend(backend)
workspace = pyhf.Workspace(json.load(sys.stdin))
model = workspace.model()
for _ in range(tests):
    start = time.process_time()
    cls = float(pyhf.infer.hypotest(mu, workspace.data(model), model))
print(cls, time.process_time() - start)
"""


def compare(name, workspace, mu, ours, backend, python):
    command = [python, "-c", PEER, backend, str(mu), "2" if backend == "jax" else "1"]
    output = subprocess.run(command, input=json.dumps(workspace), text=True, stdout=subprocess.PIPE, check=True).stdout
    their_cls, theirs = map(float, output.split())
    times = [f"{ours * 1e3:.1f} ms", backend, f"{theirs:.2f} s", f"{theirs / ours:,.0f}"]
    return [name, *times, f"{cls(workspace, mu, 'asymptotic').observed:.5f}", f"{their_cls:.5f}"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jax", metavar="PYTHON", help="without it, only the comparisons with numpy are made")
    jax = parser.parse_args().jax
    peers = [("numpy", sys.executable)] + ([("jax", jax)] if jax else [])
    rows = []
    for name in PUBLISHED:
        workspace = json.loads((data_folder() / "public" / "workspaces" / f"{name}.json").read_text())
        ours = best_time(lambda workspace=workspace: cls(workspace, calculator="asymptotic"))
        rows += [compare(f"{name}: `cls`", workspace, 1.0, ours, *peer) for peer in peers]
    for data, mu in (("Asimov", None), ("Poisson", 1.0)) if jax else ():
        workspace = search_workspace(250, shapes=50, mu=mu)
        ours = best_time(lambda workspace=workspace: upper_limit(workspace, calculator="asymptotic"))
        name = f"250 bins, 50 shapes, {data} data: `upper_limit`"
        rows.append(
            compare(name, workspace, upper_limit(workspace, calculator="asymptotic").observed, ours, "jax", jax)
        )
    print_table(["workspace", "ours", "pyhf back end", "one pyhf test", "ratio", "our CLs", "pyhf's CLs"], rows)

    workspace = search_workspace(5_000, shapes=200, mu=1.0)
    start = time.process_time()
    upper_limit(workspace, calculator="asymptotic")
    seconds, peak = time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(f"\n5,000 bins, 200 shapes, Poisson data: {seconds:.1f} s; peak memory {peak:.2f} GB, with building it")


if __name__ == "__main__":
    main()
