import json
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from analysis.demo.plan import ENTRIES_PER_FILE, SimulatedFile, planned_files, poisson_quantile
from analysis.demo.samples import SAMPLES
from analysis.errors import AnalysisError


def changed_sources(first, second):
    return {one.dataset for one, other in zip(planned_files(first), planned_files(second), strict=True) if one != other}


def test_planning_needs_no_numpy():
    subprocess.run(
        [sys.executable, "-c", "import sys, analysis.demo.plan; assert 'numpy' not in sys.modules"], check=True
    )


def test_plan_survives_json(demo):
    files = planned_files(demo())
    assert [SimulatedFile(*values) for values in json.loads(json.dumps(files))] == files
    assert [file.dataset for file in files] == list(demo().all_datasets)


def test_large_datasets_are_split_without_losing_an_event(demo):
    files = planned_files(demo(luminosity=3, simulation={"events": 3_000_100}))
    assert sum(file.entries for file in files if not file.data) == 3_000_100
    assert max(file.entries for file in files) <= ENTRIES_PER_FILE + len(SAMPLES)
    assert len({file.name for file in files}) == len({file.seed for file in files}) == len(files) > 20


def test_a_file_changes_only_with_what_it_depends_on(demo):
    base = demo(simulation={})
    assert changed_sources(base, demo(simulation={"signal_strength": 5})) == {"data"}
    assert changed_sources(base, demo(simulation={}, luminosity=0.2)) == {"data"}
    assert changed_sources(base, demo(simulation={"events": 5000})) == set(base.all_datasets) - {"data"}
    assert changed_sources(base, demo(simulation={"seed": 1})) == set(base.all_datasets)


def test_eras_are_independent_and_have_their_own_luminosity(demo):
    datasets = {name: dataset.model_dump(exclude_unset=True) for name, dataset in demo().datasets.items()}
    eras = {"early": {"luminosity": 0.1, "datasets": datasets}, "late": {"luminosity": 0.3, "datasets": datasets}}
    files = {file.dataset: file for file in planned_files(demo(datasets=None, luminosity=None, eras=eras))}
    assert len({file.seed for file in files.values()}) == len({file.name for file in files.values()}) == 20
    assert files["late/data"].entries / files["early/data"].entries == pytest.approx(3, rel=0.03)


@given(st.floats(1e-3, 1e6), st.floats(1e-6, 1 - 1e-6))
def test_poisson_quantile_is_scipys(mean, probability):
    count = poisson_quantile(mean, probability)
    assert stats.poisson.cdf(count - 1, mean) - 1e-8 <= probability <= stats.poisson.cdf(count, mean) + 1e-8


def test_pseudo_data_fluctuate_like_poisson_about_the_injected_signal(demo):
    config = demo(simulation={"signal_strength": 3})
    counts = []
    for seed in range(200):
        seeded = config.model_copy(update={"simulation": config.simulation.model_copy(update={"seed": seed})})
        counts += [file.composition["WH"] for file in planned_files(seeded) if file.data]
    mean = 3 * 260.5 * config.luminosity * SAMPLES["WH"].skim_fraction
    assert np.mean(counts) == pytest.approx(mean, abs=3 * np.sqrt(mean / 200))
    assert np.var(counts) == pytest.approx(mean, rel=0.3)


@pytest.mark.parametrize(
    ("datasets", "message"),
    [
        ({"Wjets": {"process": "WJets", "cross_section": 1}}, "'Wjets'.*did you mean 'WJets'"),
        ({"more_data": {"data": True}}, "cannot be drawn beside"),
        ({"TT": {"process": "TT", "cross_section": 1e12}}, "lower the luminosity"),
    ],
)
def test_impossible_requests_are_refused(demo, datasets, message):
    with pytest.raises(AnalysisError, match=message):
        planned_files(demo(datasets=lambda old: old | datasets))
