"""All parts of the grid at once."""

import pytest
import yaml

from tests.grid.conftest import GuardedLaw
from tests.tasks.studies import small_demo

pytestmark = pytest.mark.grid
SITES = ["T2_Token", "T2_Proxy", "T2_ProxyToo"]
LIMIT = ("ComputeLimit", "--k", 20, "--method", "fisher")


def with_files(files, **changes):
    """The small demo, reading these files by their datasets instead of simulating."""
    config = yaml.safe_load(small_demo(**changes))
    del config["simulation"]
    for name, dataset in config["datasets"].items():
        dataset["files"] = files[name]
    return yaml.safe_dump(config, sort_keys=False)


def test_rucio_names_through_arc_jobs_and_webdav_with_credentials_give_the_local_limit(rucio, arc):
    local = GuardedLaw(rucio.storage)
    local.write(small_demo())
    local.run("SimulateEvents")
    files = {path.name.partition("_")[0]: path for path in local.outputs("SimulateEvents/*.root")}
    local.write(with_files({name: str(path) for name, path in files.items()}))
    local.run(*LIMIT)

    names = {name: f"/{name}/Demo-v1/NANOAODSIM" for name in files}
    for name, path in files.items():
        rucio.add_dataset(names[name], {f"/store/demo/{name}.root": path.read_bytes()}, SITES)
    rucio.replica("T2_Token", "/store/demo/TT.root").unlink()
    with rucio.replica("T2_Proxy", "/store/demo/TT.root").open("r+b") as stream:
        stream.seek(files["TT"].stat().st_size // 2)
        stream.write(b"damage")

    law = GuardedLaw(rucio.storage, "proxy", "davs")
    law.environment |= rucio.environment
    law.renew_proxy()
    law.renew_token()
    batch = {"grid_resource": f"arc {arc.URL}", "worker_cache": law.worker_cache, "chunks_per_job": 4, "memory_gb": 2}
    law.write(with_files(names, sites=SITES, batch=batch))
    log = law.run(*LIMIT, "--workflow", "arc")

    assert law.stored("limit.json") == local.stored("limit.json") != {}
    assert "goes again" not in log
    assert not arc.queue()
    fetched = {path.parents[2].name.partition("_")[0]: path for path in law.jobs.glob("*/fetched/*/job_1.log")}
    assert {"SelectEvents", "TrainDNN", "ScoreEvents"} <= fetched.keys()
    selections = "".join(path.read_text() for path in law.jobs.glob("SelectEvents_*/fetched/*/job_*.log"))
    assert "T2_Token/cms//store/demo/TT.root: it is not there" in selections
    assert "T2_Proxy/cms//store/demo/TT.root: it is damaged" in selections
