import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from analysis.steps.likelihood.histograms import Histograms
from analysis.steps.scoring.batches import Batch, Labels, Scored, Varied, batches_of
from analysis.steps.scoring.stored_variations import pack, packed_table, unpack
from analysis.steps.scoring.tables import count_events, draw_sample, sampling_fractions

BINS = 4


def assign(scores):
    return (scores[:, 0] * BINS).astype(int)


def events(rng, ids):
    scores = rng.random((len(ids), 2), dtype=np.float32)
    return Scored(ids, (ids % 3).astype(np.intp), np.zeros(len(ids), np.intp), scores, rng.normal(1, 1, len(ids)))


def shifted(rng, size):
    """Nominal events, the whole sample under a shift, and that as a `Varied`. Some events keep their scores."""
    ids = [rng.permutation(np.flatnonzero(rng.random(size) < 0.8)).astype(np.uint64) for _ in range(2)]
    nominal, whole = events(rng, ids[0]), events(rng, ids[1])
    row_of_id = np.full(size, -1)
    row_of_id[nominal.event_id] = np.arange(len(nominal))
    origin = row_of_id[whole.event_id]
    stays = (origin >= 0) & (rng.random(len(whole)) < 0.5)
    whole.scores[stays] = nominal.scores[origin[stays]]
    weight = np.zeros(len(nominal))
    weight[origin[stays]] = whole.weight[stays]
    return nominal, whole, Varied(weight, whole.take(np.flatnonzero(~stays)), origin[~stays])


def contributions(scored, size):
    """One row an event, with its weight in its own slot."""
    dense = np.zeros((size, 3, BINS))
    dense[scored.event_id, scored.process, assign(scored.scores)] = scored.weight
    return dense


@given(st.integers(0, 2**32 - 1), st.integers(0, 40))
def test_packing_keeps_every_bit(seed, size):
    nominal, _, varied = shifted(np.random.default_rng(seed), size)
    varied.moved.scores[:] -= 0.5  # external scores may have either sign
    labels = Labels(["a", "b", "c"], [""])
    found = unpack(packed_table([pack("jes:up", varied, nominal, labels)]), "jes:up", nominal, labels)
    np.testing.assert_equal(vars(found.moved), vars(varied.moved))
    np.testing.assert_equal((found.weight, found.origin), (varied.weight, varied.origin))


@given(st.integers(0, 2**32 - 1), st.integers(0, 40), st.booleans())
def test_sums_equal_those_of_one_row_an_event(seed, size, halved):
    nominal, whole, varied = shifted(np.random.default_rng(seed), size)
    batch, histograms = Batch(nominal, {"jes:up": varied}), Histograms.empty(3, BINS)
    for batches in batches_of({"all": [batch.thinned(lambda ids: ids % 2 == 0, 2.0) if halved else batch]}):
        histograms.fill(batches["all"], assign)

    factor = np.where(np.arange(size) % 2, 0, 2)[:, None, None] if halved else 1
    before, after = (factor * contributions(each, size) for each in (nominal, whole))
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
