"""Inputs and outputs over WebDAV, on storage that checks credentials."""

import shutil
import subprocess

import pytest

from tests.grid.conftest import GuardedLaw
from tests.grid.daemons import wait_for
from tests.tasks.studies import own_scores, write_scores

pytestmark = pytest.mark.grid
CLIENT = """
import sys
from analysis.errors import AnalysisError
from analysis.events.readers.opening import inspect_file, read_columns
from analysis.storage.patterns import RemoteFolders
from analysis.storage.remote_file import RemoteFile
from analysis.storage.clients import storage_at
sys.excepthook = lambda kind, error, trace: print(kind.__name__, error)
def match(pattern):
    print(*sorted(url.rpartition("/")[2] for url, _ in RemoteFolders().match(pattern)))
"""


def start_client(law, code, retries=5):
    environment = law.environment | {"CLUSTERBIN_STORAGE_RETRIES": str(retries)}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    return subprocess.Popen(law.python("-u", "-c", CLIENT + code), env=environment, cwd=law.folder, **pipes)


def client(law, code, retries=0):
    return start_client(law, code, retries).communicate()[0]


def folder_on(law, server):
    """This test's own folder on a server's disk."""
    return law.site.make_folder(law.storage.disk(server) / law.base.name)


def scores_at(url):
    return own_scores(datasets={"all": {"files": url, "process_column": "process", "weight": "weight"}})


@pytest.fixture(scope="module")
def local(running_guarded):
    law = GuardedLaw(running_guarded)
    for index in range(2):
        write_scores(law.folder / f"scores{index}.parquet", events=3000, seed=index, first_event=3000 * index)
    law.write(own_scores())
    law.run("ComputeLimit", "--k", 5)
    return law


@pytest.mark.parametrize(("server", "scheme"), [("proxy", "davs"), ("token", "https"), ("door", "davs")])
def test_webdav_inputs_and_outputs_give_the_local_limit(guarded, local, server, scheme):
    law = GuardedLaw(guarded, server, scheme)
    law.renew_proxy() if server == "proxy" else law.renew_token()
    for index, holder in enumerate(["left", "right"] if server == "door" else [server, server]):
        shutil.copy(local.folder / f"scores{index}.parquet", folder_on(law, holder) / f"scores #{index}.parquet")
    law.write(scores_at(f"{law.environment['CLUSTERBIN_OUTPUT']}/scores*.parquet"))
    log = law.run("ComputeLimit", "--k", 5)

    for name in ("cutflow.json", "limit.json"):
        assert law.stored(name) == local.stored(name) != {}
    assert not law.outputs("*.partial")
    assert "done " not in law.run("ComputeLimit", "--k", 5)
    if server != "proxy":
        signature = (law.secrets / "token").read_text().strip().rpartition(".")[2]
        assert signature not in log
        assert not any(signature.encode() in path.read_bytes() for path in law.outputs("*.*") if path.is_file())
    if server == "proxy":
        law.run("SelectEvents", "--remove-output", "0,a")
        assert not law.outputs("cutflow.json")


def test_webdav_reads_every_format_as_from_the_disk(guarded):
    import numpy as np
    import uproot

    law = GuardedLaw(guarded)
    law.renew_token()
    folder = folder_on(law, "left")
    rng = np.random.default_rng(0)
    with uproot.recreate(folder / "tree.root") as file:
        file.mktree("Events", {"s": "f8", "other": "(30,)f8"})
        for _ in range(200):  # more baskets, far apart, than one request takes
            file["Events"].extend({"s": rng.random(200), "other": rng.random((200, 30))})
    with uproot.recreate(folder / "ntuple.root") as file:
        file.mkrntuple("Events", {"s": rng.random(500)})
    write_scores(folder / "table.parquet").to_csv(folder / "table.csv.gz")
    code = f"""
for name in ("tree.root", "ntuple.root", "table.parquet", "table.csv.gz"):
    path = "{folder}/" + name
    for address in ("{guarded.url("door")}", "{guarded.url("door", "root")}"):
        url = address + "/{law.base.name}/" + name
        same = (read_columns(url, ["s"], start=7)["s"] == read_columns(path, ["s"], start=7)["s"]).all()
        print(same and inspect_file(url) == inspect_file(path))
"""
    assert client(law, code) == "True\n" * 8


def test_webdav_never_takes_a_silent_server_for_a_missing_file(guarded):
    law = GuardedLaw(guarded)
    law.renew_token()
    for server in ("left", "right", "token"):
        (folder_on(law, server) / f"{server}.root").touch()
    door, alone, folder = guarded.url("door"), guarded.url("token"), f"/{law.base.name}"
    assert client(law, f"match('{door}{folder}/*.root')") == "left.root right.root\n"
    assert "FileNotFoundError" in client(law, f"storage_at('{alone}').stat('{folder}/other.root')")

    guarded.crash("right")
    guarded.crash("token")
    assert "cannot list" in client(law, f"match('{door}{folder}/*.root')")
    for address in (door, alone):
        log = client(law, f"storage_at('{address}').for_folder('{folder}').stat('{folder}/right.root')")
        assert "does not answer" in log


def test_webdav_writes_and_reads_survive_a_crash_of_the_storage(guarded):
    law = GuardedLaw(guarded, "token")
    law.renew_token()
    code = f"""
large = b"0123" * 25_000_000
storage_at("{guarded.url("token")}").write("/{law.base.name}/new/large", large)
file = RemoteFile("{law.environment["CLUSTERBIN_OUTPUT"]}/new/large")
print(file.read(2))
input()
print(file.read_ranges([(10**8 - 2, 10**8)]))
"""
    process = start_client(law, code)
    wait_for(lambda: law.outputs("*.partial") or process.poll() is not None, pause=0.002)
    guarded.crash("token")
    assert not law.outputs("large")
    guarded.start()
    assert process.stdout.readline() == "b'01'\n"
    (written,) = law.outputs("new/*")
    whole = written.read_bytes() == b"0123" * 25_000_000
    assert whole

    guarded.crash("token")
    print(file=process.stdin, flush=True)
    guarded.start()
    assert process.communicate()[0] == "[b'23']\n"


@pytest.mark.parametrize("scheme", ["davs", "root"])
def test_webdav_and_xrootd_leave_no_half_file_on_a_full_disk(guarded, scheme):
    law = GuardedLaw(guarded, "public")
    folder = folder_on(law, "public")
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=128k,mode=777", "tmpfs", folder], check=True)
    try:
        address = guarded.url("public", scheme).rstrip("/")
        log = client(law, f"storage_at('{address}').write('/{folder.name}/file', bytes(200_000))")
        assert "space" in log.lower()
        assert not list(folder.iterdir())
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


@pytest.mark.parametrize("scheme", ["davs", "root"])
@pytest.mark.parametrize("server", ["proxy", "token"])
def test_credentials_that_are_missing_or_expired_get_one_message_with_the_command(guarded, server, scheme):
    law = GuardedLaw(guarded, server, scheme)
    renew = law.renew_proxy if server == "proxy" else law.renew_token
    command = "voms-proxy-init -voms" if server == "proxy" else "oidc-token"
    write_scores(folder_on(law, server) / "scores.parquet", events=300)
    law.write(scores_at(f"{law.environment['CLUSTERBIN_OUTPUT']}/scores.parquet"))

    missing = law.fail("SelectEvents")  # as inputs
    assert f"there is no {server}" in missing
    assert command in missing

    renew(seconds=-60)
    write_scores(law.folder / "scores.parquet", events=300)
    law.write(own_scores())
    expired = law.fail("SelectEvents")  # as outputs
    assert f"{law.secrets / server} has expired: renew it with" in expired
    assert ("voms-proxy-init -voms physics" if server == "proxy" else command) in expired

    renew()
    law.write(scores_at(f"{law.environment['CLUSTERBIN_OUTPUT']}/scores.parquet"))
    law.run("SelectEvents")
    assert law.stored("cutflow.json")


def test_credentials_without_the_rights_are_refused(guarded):
    law = GuardedLaw(guarded)
    law.renew_proxy(member=False)
    law.renew_token(scope="storage.read:/")
    for server in ("proxy", "token"):
        log = client(law, f"storage_at('{guarded.url(server)}').write('/{law.base.name}/a', bytes(20_000_000))", 5)
        assert "answers 403" in log
        assert f"{law.secrets / server} was not enough" in log

    law.renew_token(audience=guarded.url("left", "https"))
    (folder_on(law, "left") / "a").write_text("text")
    assert client(law, f"print(storage_at('{guarded.url('left')}').read('/{law.base.name}/a'))") == "b'text'\n"
    assert "is meant for localhost:11104, so it was not sent" in client(law, f"match('{guarded.url('token')}/*')")


def test_credentials_that_are_renewed_reach_a_running_process(guarded):
    law = GuardedLaw(guarded)
    law.renew_proxy(seconds=-60)
    law.renew_token(seconds=-60)
    code = f"""
for _ in range(2):
    for address in ("{guarded.url("public")}", "{guarded.url("proxy")}", "{guarded.url("token")}"):
        try:
            print(storage_at(address).stat("/").is_folder)
        except AnalysisError as error:
            print("has expired" in str(error) and "expired")
    input()
"""
    process = start_client(law, code)
    assert [process.stdout.readline().strip() for _ in range(3)] == ["True", "expired", "expired"]
    law.renew_proxy()
    law.renew_token()
    assert process.communicate("\n\n")[0] == "True\n" * 3
