"""Storage as grid sites have it: a redirector, with a part of the files on each server behind it."""

import os
import subprocess

import pytest

from tests.grid.conftest import GridLaw
from tests.grid.daemons import wait_for
from tests.tasks.studies import own_scores, write_scores

pytestmark = pytest.mark.grid
LARGE = b"0123" * 50_000_000
CLIENT = """
import sys
from analysis.storage.patterns import RemoteFolders
from analysis.storage.clients import storage_at
storage, large = storage_at("root://127.0.0.1:11095"), b"0123" * 50_000_000
def match(pattern):
    print(*sorted(url.rpartition("/")[2] for url, _ in RemoteFolders().match(f"{storage.address}/{pattern}")))
"""


@pytest.fixture
def law(storage):
    return GridLaw(storage, "redirector")


def start_client(law, code, retries=5):
    environment = law.environment | {"CLUSTERBIN_STORAGE_RETRIES": str(retries)}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    return subprocess.Popen(law.python("-u", "-c", CLIENT + code), env=environment, cwd=law.folder, **pipes)


def client(law, code, retries=0):
    return start_client(law, code, retries).communicate()[0]


def place(law, server, name):
    """The path on a server's disk of the file `name` in this test's own folder."""
    path = law.storage.disk(server) / law.base.name / name
    for folder in reversed(path.parents[: name.count("/") + 1]):
        law.site.make_folder(folder)
    return path


def test_inputs_and_outputs_behind_a_redirector_give_the_local_numbers(law, shared):
    for index, server in enumerate(["one", "two", "one", "two"]):
        for path in (place(law, server, f"in/scores{index}.parquet"), shared.folder / f"scores{index}.parquet"):
            write_scores(path, events=1500, seed=index, first_event=1500 * index)
    files = f"{law.environment['CLUSTERBIN_OUTPUT']}/in/scores*.parquet"
    law.write(own_scores(datasets={"all": {"files": files, "process_column": "process", "weight": "weight"}}))
    shared.write(own_scores())
    for each in (shared, law):
        each.run("ComputeLimit", "--k", 5)

    for name in ("cutflow.json", "limit.json"):
        assert law.stored(name) == shared.stored(name) != {}
    assert all(list(place(law, server, "SelectEvents").rglob("*.*")) for server in ("one", "two"))
    assert not law.outputs("*.partial")
    assert "done " not in law.run("ComputeLimit", "--k", 5)
    law.run("SelectEvents", "--remove-output", "0,a")
    assert not law.outputs("cutflow.json")


def test_a_redirector_lists_all_files_or_none(law):
    for server, name in [("one", "a/1.root"), ("two", "a/2.root"), ("two", "b/3.root")]:
        place(law, server, name).touch()
    folder = f"/{law.base.name}"
    assert client(law, f"match('{folder}/*/*.root'); match('{folder}/b/3.root')") == "1.root 2.root 3.root\n3.root\n"
    assert "no such file" in client(law, f"match('{folder}/c/*.root')")

    # The server dies between the listing of the top folder and that of the next.
    code = f"storage.list_folder('{folder}'); print(); input(); match('{folder}/a/*.root')"
    listing = start_client(law, code, retries=1)
    assert listing.stdout.readline() == "\n"
    law.storage.crash("two")
    assert "cannot list" in (log := listing.communicate("\n")[0])
    assert ":11097 does not answer" in log
    assert "cannot reach" in client(law, f"storage.stat('{folder}/a/2.root')")
    assert "size=0" in client(law, f"print(storage.stat('{folder}/a/1.root'))")


def test_a_read_through_a_redirector_waits_for_a_server_that_dies(law):
    place(law, "two", "large").write_bytes(LARGE)
    server = law.storage.running["two_xrootd"].pid
    reading = start_client(law, f"print(storage.read('/{law.base.name}/large') == large)")
    before = _bytes_read(server)
    while _bytes_read(server) < before + 1e6:
        assert reading.poll() is None, reading.communicate()[0]
    law.storage.crash("two")
    law.storage.start()
    assert reading.communicate()[0] == "True\n"


def _bytes_read(pid):
    with open(f"/proc/{pid}/io") as counters:
        return int(counters.readline().split()[1])


def test_a_write_through_a_redirector_waits_for_a_server_that_dies(law):
    writing = start_client(law, f"storage.write('/{law.base.name}/large', large)")
    partial = wait_for(lambda: law.outputs(".large.*.partial"), pause=0.002)[0]
    dead = "one" if partial.is_relative_to(law.storage.disk("one")) else "two"
    law.storage.crash(dead)
    assert not law.outputs("large")
    law.storage.start()
    assert writing.communicate()[0] == ""
    (written,) = law.outputs("large")
    whole = written.read_bytes() == LARGE
    assert whole


def test_a_file_written_again_through_a_redirector_has_one_copy(law):
    assert client(law, f"for text in b'abcd': storage.write('/{law.base.name}/file', bytes([text]))") == ""
    assert [path.read_text() for path in law.outputs("file")] == ["d"]


def test_files_that_a_redirector_no_longer_lists_are_an_error(shared, law):
    """As when it has dropped a dead server."""
    for index, server in enumerate(["one", "two"]):
        write_scores(place(law, server, f"scores{index}.parquet"), events=300, seed=index, first_event=300 * index)
    files = f"{law.environment['CLUSTERBIN_OUTPUT']}/*.parquet"
    shared.write(own_scores(datasets={"all": {"files": files, "process_column": "process", "weight": "weight"}}))
    shared.run("SelectEvents")
    place(law, "two", "scores1.parquet").unlink()
    message = shared.fail("SelectEvents")
    assert "has lost 1 of its files" in message
    os.remove(message.partition(" delete ")[2].splitlines()[0])
    shared.run("SelectEvents")
