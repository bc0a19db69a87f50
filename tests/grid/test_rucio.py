"""Datasets by their names in Rucio's own server."""

import os
import shutil
import subprocess

import pytest
import uproot

from tests.grid.conftest import GuardedLaw
from tests.tasks.studies import own_scores, write_scores

pytestmark = pytest.mark.grid
SITES = ["T2_Token", "T2_ProxyRoot", "T2_Public"]


def score_file(folder, index):
    """Write a ROOT file of scores with a second tree beside them, and return its bytes."""
    frame = write_scores(folder / "scratch.parquet", events=2000, seed=index, first_event=2000 * index)
    frame["label"] = frame.pop("process").map({"S": 0, "A": 1, "B": 2})
    weight = frame.pop("weight")
    with uproot.recreate(folder / f"{index}.root") as file:
        for tree, columns in ("Events", dict(frame)), ("weights", {"weight": weight}):
            file.mktree(tree, {name: values.dtype for name, values in columns.items()})
            file[tree].extend({name: values.to_numpy() for name, values in columns.items()})
    return (folder / f"{index}.root").read_bytes()


def config(files, **changes):
    datasets = {}
    for label, process in enumerate("SAB"):
        datasets[process] = {"files": files, "cut": f"label == {label}", "weight": "weight"}
        datasets[process]["friends"] = [{"tree": "weights"}]
    return own_scores(datasets=datasets, **changes)


class Study:
    """Three files at three sites, under a CMS name."""

    def __init__(self, rucio):
        self.rucio, self.law = rucio, GuardedLaw(rucio.storage)
        self.law.environment |= rucio.environment | {"CLUSTERBIN_STORAGE_RETRIES": "0"}
        self.law.renew_proxy()
        self.law.renew_token()
        self.name = f"/{self.law.base.name}/Run3-v1/NANOAODSIM"
        self.files = {self.file_name(index): score_file(self.law.folder, index) for index in range(3)}
        rucio.add_dataset(self.name, self.files, SITES)
        self.law.write(config(self.name, sites=SITES))

    def file_name(self, index):
        return f"/store/mc/{self.law.base.name}/{index}.root"

    def replica(self, site, index):
        return self.rucio.replica(site, self.file_name(index))

    def refresh(self, *options):
        command = self.law.python("-c", "from tasks.cli import main; main()", "refresh", *options)
        done = subprocess.run(command, env=self.law.environment, cwd=self.law.folder, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout + done.stderr

    def local_results(self, task, name):
        local = GuardedLaw(self.rucio.storage)
        local.write(config(f"{self.law.folder}/*.root"))
        local.run(*task)
        return local.stored(name)


@pytest.fixture
def study(rucio):
    return Study(rucio)


def damage(path, unnoticed=False):
    """Change some bytes of the first basket. If `unnoticed`, the server keeps the checksum that it knows."""
    before = path.stat()
    with uproot.open(path) as file:
        offset = int(file["Events/s"].member("fBasketSeek")[0]) + 500
    with path.open("r+b") as stream:
        stream.seek(offset)
        stream.write(b"damage")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns if unnoticed else 0))


def test_rucio_gives_the_local_limit_whatever_the_replicas(study):
    law = study.law
    study.replica("T2_Token", 0).unlink()
    os.truncate(study.replica("T2_ProxyRoot", 0), 1000)
    damage(study.replica("T2_Token", 1))
    study.replica("T2_Token", 2).write_bytes(study.files[study.file_name(0)])
    damage(study.replica("T2_ProxyRoot", 2))
    log = law.run("ComputeLimit", "--k", 5)
    assert "passing over" in log
    assert law.stored("limit.json") == study.local_results(("ComputeLimit", "--k", 5), "limit.json") != {}

    # Neither the spelling of the name nor the order of the sites is part of a fingerprint, and Rucio is asked no more.
    asked = study.rucio.requests()
    assert asked
    law.write(config(f"rucio:cms:{study.name}", sites=["*_Public"]))
    assert "done " not in law.run("ComputeLimit", "--k", 5)
    assert "Nothing is missing" in law.run("CheckInputs")
    assert study.rucio.requests() == asked


def test_rucio_goes_on_after_damage_that_the_server_does_not_know_and_a_dead_site(study):
    law = study.law
    for site in SITES:
        subprocess.run(["chown", "-R", "nobody", study.replica(site, 0).parent], check=True)  # to keep checksums
    law.run("SelectEvents")
    expected = law.stored("cutflow.json")
    shutil.rmtree(law.output)

    damage(study.replica("T2_Token", 0), unnoticed=True)
    study.rucio.storage.crash("proxy")
    log = law.run("SelectEvents")
    assert "cannot read column 's'" in log
    assert law.stored("cutflow.json") == expected != {}


def test_rucio_a_file_with_no_readable_replica_is_an_error_that_names_it(study):
    law = study.law
    for site in SITES:
        study.rucio.call("remove_replica", site, study.file_name(1))
    assert f"rucio:cms:{study.file_name(1)} has no readable replica (Rucio knew of none)" in law.fail("SelectEvents")

    study.rucio.add_replicas({study.file_name(1): study.files[study.file_name(1)]}, ["T2_Proxy", "T1_Tape"])
    study.refresh("--keep-files")
    damage(study.replica("T1_Tape", 1))
    law.renew_proxy(seconds=-60)
    message = law.fail("SelectEvents")
    assert f"{study.file_name(1)} has no readable replica" in message
    assert message.index("T2_Proxy") < message.index("T1_Tape")
    assert "its checksum is not the one in Rucio" in message
    assert message.count("has expired: renew it with `voms-proxy-init -voms physics`") == 1


def test_rucio_lists_stay_pinned_until_they_are_refreshed(study):
    law = study.law
    law.run("SelectEvents")
    study.rucio.add_replicas({study.file_name(3): score_file(law.folder, 3)}, ["T2_Public"])
    study.rucio.call("attach", f"{study.name}#1", [study.file_name(3)])
    study.refresh("--keep-files")
    assert "done " not in law.run("SelectEvents")

    assert study.refresh().split(study.name)[1].replace("│", " ").split()[:4] == ["4", "1", "0", "0"]
    law.run("SelectEvents")
    (with_four,) = study.local_results(["SelectEvents"], "cutflow.json").values()
    assert len(law.stored("cutflow.json")) == 2
    assert with_four in law.stored("cutflow.json").values()


def test_rucio_mistakes_get_one_message(rucio):
    law = GuardedLaw(rucio.storage)
    law.write(config("/No/Such/NANOAODSIM"))
    assert "RUCIO_CONFIG must name" in law.fail("SelectEvents")
    law.environment |= rucio.environment
    assert "datasets.S.files: Rucio does not know cms:/No/Such/NANOAODSIM" in law.fail("SelectEvents")
    unverified = GuardedLaw(rucio.storage)
    unverified.environment |= rucio.environment | {"X509_CERT_DIR": ""}
    unverified.write(config("/No/Such/NANOAODSIM"))
    assert "certificate verify failed" in unverified.fail("SelectEvents")
    rucio.call("add_collection", "empty", "DATASET")
    law.write(config("rucio:cms:empty"))
    assert "Rucio has no file in cms:empty" in law.fail("SelectEvents")
    assert not (law.folder / "rucio_lists").exists()
