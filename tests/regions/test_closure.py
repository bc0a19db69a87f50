"""New simulation and new data in every trial, through the bins, the templates and the fit to the control regions."""

from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pytest
from pytest import approx

from analysis.config import load_config
from analysis.records.events import SampleRecord, as_rows
from analysis.steps.bins.cluster import cluster_scores
from analysis.steps.bins.regions import Estimators
from analysis.steps.fits.regions import fit_regions
from analysis.steps.likelihood.build import build_histograms
from analysis.steps.scoring.datasets import ScoredChunk, ScoredDataset, ScoredDatasets, ScoreSample
from analysis.steps.scoring.tables import count_events
from tests.regions import ntuples
from tests.regions.ntuples import EDGES, PROCESSES, configuration

TRUTH = {"mu_A": 1.3, "mu_B": 0.8}
TRIALS = 300
REGIONS = {"main": {"k": 1}, "own": {"k": 1}, "count": {"control": True}, "check": {"validation": True}}
REGIONS["top"] = {"control": True, "variable": "mass", "edges": EDGES}


def scored(events, is_data):
    events = events.assign(process="", weight=1.0) if is_data else events
    columns = {"event_id": np.arange(len(events), dtype=np.uint64), "weight": events.weight, "variable": events.mass}
    columns |= {"process": pa.array(events.process.tolist()).dictionary_encode()}
    columns |= {"channel": pa.array(events.region.tolist()).dictionary_encode()}
    table = pa.table(columns | {f"score_{name}": events[name] for name in "sab"})
    counts = None if is_data else as_rows(count_events(table))
    return ScoredDataset("", counts, [ScoredChunk(SimpleNamespace(load=lambda: table))])


def pulls(config, seed):
    """Of the two normalisations, and of the data in the validation region."""
    datasets = {"simulation": scored(ntuples.simulation(2 * seed, each=3000, fluctuating=True), is_data=False)}
    simulation = ScoredDatasets(PROCESSES, datasets)
    sample = ScoreSample(SampleRecord(9000, True, list("sab")), simulation.whole())
    bins = cluster_scores(config, sample, simulation, "kmeans", 2, Estimators("kmeans"))
    data = scored(ntuples.collisions(2 * seed + 1, [0, *TRUTH.values()]), is_data=True)
    built = build_histograms(config, bins, ScoredDatasets(PROCESSES, datasets | {"data": data}), unblind=False)
    fit = fit_regions(built.all_regions, built.histograms)
    found = [(each.value - TRUTH[each.name]) / each.error for each in fit.parameters if each.free]
    predicted, (observed,) = fit.channels["check"].after, built.histograms.channels["check"].data
    return [*found, (observed - predicted.total[0]) / np.sqrt(predicted.total[0] + predicted.total_error[0] ** 2)]


@pytest.mark.slow
def test_normalisations_come_back_within_errors_that_cover(tmp_path):
    (tmp_path / "analysis.yaml").write_text(configuration(regions=REGIONS))
    config = load_config(tmp_path / "analysis.yaml")
    found = np.array([pulls(config, seed) for seed in range(TRIALS)])
    assert found.mean(axis=0) == approx([0, 0, 0], abs=3 / TRIALS**0.5)
    assert found.std(axis=0) == approx([1, 1, 1], abs=3 / (2 * TRIALS) ** 0.5)
