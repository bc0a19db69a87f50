"""Names, pinned lists and the choice of a replica, without Rucio. tests/grid/test_rucio.py has the real server."""

import json
import time
import zlib

import numpy as np
import pytest

from analysis.errors import AnalysisError
from analysis.events.readers.files import find_files, friends_of, rucio_names
from analysis.events.readers.opening import inspect_file, open_file
from analysis.storage.catalogue import Replica, RucioFile
from analysis.storage.pins import Pin, rucio_name
from analysis.storage.replicas import ReplicaChoice, Replicas
from tasks.core.input_files import InputFile
from tests.events.helpers import configure, write_root

NAME = "/TT_13p6TeV/Run3-v2/NANOAODSIM"


def pin(folder, files, name=f"cms:{NAME}"):
    path = Pin(folder, name).path
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps({"format": 1, "name": name, "count": len(files), "files": files}))
    return path


def found(folder, files=NAME, **keys):
    config = configure(folder, {"files": files, "weight": "1", **keys})
    dataset = config.all_datasets["d"]
    return find_files(dataset, config), friends_of(dataset, config), config


def test_rucio_names_are_told_from_paths():
    for entry in (NAME, f"rucio:{NAME}", f"rucio:cms:{NAME}"):
        assert rucio_name(entry) == f"cms:{NAME}"
    assert rucio_name("rucio:mc23:mc23.601229.DAOD_PHYSLITE.e8514") == "mc23:mc23.601229.DAOD_PHYSLITE.e8514"
    for path in ("/data/samples/TT", "/store/mc/TT/NANOAODSIM", "a/b/NANOAODSIM", "/data/TT/NANOAOD.root"):
        assert rucio_name(path) is None
    for mistake in ("rucio:TT", "rucio:cms:/TT*/Run3/NANOAODSIM", "rucio://cms/TT"):
        with pytest.raises(AnalysisError, match="rucio:SCOPE:NAME"):
            rucio_name(mistake)


def test_rucio_replicas_on_disk_and_at_named_sites_come_first():
    sites = ["T1_DE_Tape", "T2_US_MIT", "T2_DE_RWTH", "T2_DE_DESY", "T2_CH_CERN"]
    file = RucioFile("cms:a", 1, "0000000a", [Replica(site, site, "Tape" in site) for site in sites])
    on_disk = ["T2_DE_DESY", "T2_DE_RWTH", "T2_US_MIT", "T2_CH_CERN"]
    assert file.in_order(["T2_DE_DESY", "*_DE_*"]) == (on_disk, ["T1_DE_Tape"], 1, 10)


def test_rucio_tape_is_read_only_when_no_disk_serves(serve, monkeypatch):
    monkeypatch.setenv("CLUSTERBIN_STORAGE_RETRIES", "1")
    monkeypatch.setattr(time, "sleep", lambda seconds: None)
    disk, tape = serve(), serve()
    disk.files["/a"] = tape.files["/a"] = tape.files["/b"] = b"text"
    hiccups = [(503, {}, b"")]
    disk.intercept = lambda request: hiccups.pop() if hiccups else None
    for name, expected in ("/a", disk), ("/b", tape), ("/a", disk):
        replicas = Replicas([disk.address + name], [tape.address + name], 4, zlib.adler32(b"text"))
        assert ReplicaChoice(name, replicas).first_sound(str)[0] == expected.address + name
    assert not tape.has_seen("/a ")


def test_rucio_a_damaged_list_is_never_a_shorter_one(tmp_path):
    path = pin(tmp_path, [[f"cms:/{name}.root", 1, "", []] for name in "ab"])
    (tmp_path / "list.txt").write_text(f"{NAME}\nrucio:cms:{NAME}\n")
    files, _, config = found(tmp_path, "list.txt")
    assert [file.path for file in files] == ["rucio:cms:/a.root", "rucio:cms:/b.root"]
    assert rucio_names(config) == [f"cms:{NAME}"]
    whole = path.read_text()
    for damaged in (whole[:-9], whole.replace('["cms:/a.root", 1, "", []], ', ""), "[]"):
        path.write_text(damaged)
        with pytest.raises(AnalysisError, match="is damaged"):
            found(tmp_path)


def test_rucio_a_replica_that_fails_between_two_columns_gives_way_to_the_next(serve, tmp_path, monkeypatch):
    columns = {"x": np.arange(50.0), "y": np.arange(50.0) ** 2}
    content = write_root(tmp_path / "a.root", columns).read_bytes()
    write_root(tmp_path / "a.root.friend.root", {"z": -np.arange(50.0)})
    first, second = serve(), serve()
    first.files["/a.root.1"] = second.files["/a.root.1"] = content
    replicas = [[f"{server.address}/a.root.1", "site", False] for server in (first, second)]
    pin(tmp_path, [["mc:a.root.1", len(content), f"{zlib.adler32(content):08x}", replicas]], "mc:all")
    (file,), friends, _ = found(tmp_path, "rucio:mc:all", friends=["{stem}.friend.root"])
    assert inspect_file(file.path, replicas=file.replicas) == inspect_file(tmp_path / "a.root")
    for_a_job = InputFile(file.path, file.size, 0, 50, "identity", file.target, file.replicas)
    assert InputFile.restored(json.loads(json.dumps(for_a_job))) == for_a_job

    with open_file(file.path, friends=friends, replicas=file.replicas) as opened:
        assert opened.read("z", 0, 2).tolist() == [0, -1]
        assert opened.read("x", 0, 50).tolist() == columns["x"].tolist()
        with pytest.raises(AnalysisError, match="has no column 'w'"):
            opened.read("w", 0, 50)
        assert second.seen == []
        first.files.clear()
        assert opened.read("y", 0, 50).tolist() == columns["y"].tolist()

    # A busy server is asked again, but only once no other is left.
    monkeypatch.setenv("CLUSTERBIN_STORAGE_RETRIES", "2")
    delays = []
    monkeypatch.setattr(time, "sleep", delays.append)
    second.intercept = lambda request: (503, {}, b"")
    with pytest.raises(AnalysisError, match=r"rucio:mc:a\.root\.1 has no readable replica .*not there.*503"):
        inspect_file(file.path, replicas=file.replicas)
    assert delays == [1, 2]
    with pytest.raises(AnalysisError, match=r"lies in no \{folder\}"):
        found(tmp_path, "rucio:mc:all", friends=["{folder}/b.root"])
