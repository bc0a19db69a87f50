import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from analysis.study.histograms import Histograms
from analysis.study.scored import Batch, Scored
from analysis.study.tables import count_events, draw_sample, sampling_fractions

BINS = 4


def assign(scores):
    return (scores[:, 0] * BINS).astype(int)


def events(rng, keys, name):
    scores = rng.random((len(keys), 2), dtype=np.float32)
    return Scored(keys, keys, (keys % 3).astype(np.intp), scores, {name: rng.normal(1, 1, len(keys))})


def contributions(scored, size):
    """One row an event, with its weight in its own slot."""
    dense = np.zeros((size, 3, BINS))
    dense[scored.key, scored.process, assign(scored.scores)] = next(iter(scored.weights.values()))
    return dense


@given(st.integers(0, 2**32 - 1), st.integers(0, 40))
def test_sums_equal_those_of_one_row_an_event(seed, size):
    rng = np.random.default_rng(seed)
    keys = [rng.permutation(np.flatnonzero(rng.random(size) < 0.8)).astype(np.uint64) for _ in range(2)]
    nominal, varied = events(rng, keys[0], "nominal"), events(rng, keys[1], "jes:up")
    histograms = Histograms.empty(3, BINS)
    histograms.fill(Batch(nominal, [varied]), assign)

    before, after = contributions(nominal, size), contributions(varied, size)
    assert histograms.yields == pytest.approx(before.sum(0))
    assert histograms.variances == pytest.approx((before**2).sum(0))
    assert histograms.change["jes:up"] == pytest.approx((after - before).sum(0))
    assert histograms.noise["jes:up"] == pytest.approx(((after - before) ** 2).sum(0))
    merged = histograms.merged(np.array([0, 1, 0, 1]))
    assert merged.yields == pytest.approx(before.sum(0)[:, :2] + before.sum(0)[:, 2:])


def test_a_sample_is_bounded_keeps_small_processes_whole_and_keeps_the_yields():
    sizes = {"rare": 500, "common": 200_000, "usual": 50_000}
    process = np.repeat(list(sizes), list(sizes.values()))
    table = pa.table(
        {
            "event_id": np.arange(len(process), dtype=np.uint64),
            "process": pa.array(process).dictionary_encode(),
            "channel": pa.array([""] * len(process)).dictionary_encode(),
            "weight": np.ones(len(process)),
        }
    )
    fractions = sampling_fractions(count_events(table), 20_500)
    sample = draw_sample(table, fractions, "test").to_pandas()

    assert len(sample) == pytest.approx(20_500, abs=500)
    assert (sample.process == "rare").sum() == 500
    for name, size in sizes.items():
        assert sample.weight[sample.process == name].sum() == pytest.approx(size, rel=0.04)
    backwards = draw_sample(table.take(np.arange(len(table))[::-1]), fractions, "test")
    assert sorted(backwards["event_id"].to_pylist()) == sample.event_id.tolist()
