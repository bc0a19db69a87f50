"""The eras of a region have the same bins, and the guard holds in each."""

import numpy as np
import pytest
import yaml

from analysis.binning import Bins
from tests.tasks.law_runner import Law
from tests.tasks.studies import own_scores, write_scores

pytestmark = pytest.mark.slow
EVENTS = {"2017": 900, "2018": 20_000}


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    law = Law(tmp_path_factory.mktemp("eras"))
    config = yaml.safe_load(own_scores(binning={"share_eras": True}))
    dataset = config.pop("datasets")["all"]
    config["eras"] = {}
    for seed, (era, events) in enumerate(EVENTS.items()):
        write_scores(law.folder / f"{era}.parquet", events, seed)
        config["eras"][era] = {"luminosity": 1, "datasets": {"all": dataset | {"files": f"{era}.parquet"}}}
    law.write(yaml.safe_dump(config, sort_keys=False))
    return law


def bins_of_eras(study, *options):
    channels = study.result("ClusterScores", "--k", 40, *options)["channels"]
    return [Bins.from_dict(channel["bins"]) for channel in channels.values()]


@pytest.mark.parametrize("max_events", [10_000, 100_000])
@pytest.mark.parametrize("method", ["fisher", "kmeans", "transfod"])
def test_an_event_has_one_bin_and_no_era_is_starved(study, tmp_path, method, max_events):
    poor, rich = bins_of_eras(study, "--method", method, "--set", f"binning.max_events={max_events}")
    events = write_scores(tmp_path / "again.parquet", EVENTS["2017"], seed=0)
    index = poor.predict(events[list("sab")].to_numpy())
    assert np.array_equal(index, rich.predict(events[list("sab")].to_numpy()))
    assert 1 < poor.n_bins == rich.n_bins < 40

    weight = events["weight"].where(events["process"] != "S", 0)
    effective_events = np.bincount(index, weight) ** 2 / np.bincount(index, weight**2)
    assert effective_events.min() >= 10


def test_a_rich_era_keeps_more_bins_by_itself(study):
    poor, rich = bins_of_eras(study, "--method", "kmeans", "--set", "binning.share_eras=false")
    assert poor.n_bins < rich.n_bins
