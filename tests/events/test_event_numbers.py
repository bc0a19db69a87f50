import numpy as np
import pytest

from analysis.errors import AnalysisError
from analysis.events.bookkeeping.cutflow import summarise
from analysis.events.bookkeeping.repeats import ID_BINS, sharing
from analysis.events.check import check_source
from analysis.events.readers.files import find_files
from analysis.hashing import mix
from tests.events.helpers import column, configure, select, summary_of, write_root

DATA = {"data": True}


def files(folder, parts, dataset=None, **keys):
    """A file for each part, whose events differ from all others unless it says what x is."""
    for index, columns in enumerate(parts):
        x = np.random.default_rng(index).exponential(50, len(next(iter(columns.values()))))
        write_root(folder / f"{index}.root", {"x": x} | columns)
    return configure(folder, {"files": "*.root", **(dataset or {"weight": 1})}, selection={"features": "x"}, **keys)


def ids_of(config, **options):
    return column(select(config, **options)[0], "event_id").tolist()


def test_event_ids_ignore_types_order_and_chunks(tmp_path):
    numbers = np.array([5, 2**31 + 7, 11])

    def ids(columns, **options):
        return ids_of(files(tmp_path, [columns]), **options)

    wide = ids({"run": [1, 1, 1], "event": numbers})
    assert len(set(wide)) == 3
    assert ids({"run": np.ones(3, np.int32), "event": numbers.astype(np.int32)}, chunk_size=2) == wide
    for kind in (np.int64, np.float64):  # negative, from an int32 that overflowed
        assert ids({"run": [1, 1, 1], "event": numbers.astype(np.int32).astype(kind)}) == wide
    assert ids({"run": np.ones(3), "event": numbers[::-1].astype(np.uint64)}) == wide[::-1]
    assert not set(ids({"run": [2, 2, 2], "event": numbers})) & set(wide)
    unnumbered = ids({"y": np.arange(3, dtype=np.int32)})
    assert len(set(unnumbered)) == 3
    assert ids({"y": np.arange(3, dtype=np.int64)}, chunk_size=1) == unnumbered
    assert not set(ids({"y": [4, 5, 6]})) & set(unnumbered)


def test_rounded_numbers_serve_simulation_but_not_data(tmp_path):
    columns = {"run": [1, 1, 1], "event": np.float32([1e9, 2e9, 0.5])}
    assert len(set(ids_of(files(tmp_path, [columns])))) == 3
    with pytest.raises(AnalysisError, match="'event' cannot number the collisions"):
        select(files(tmp_path, [columns], DATA))


@pytest.mark.parametrize("numbers", [np.zeros(60, int), np.arange(60) % 3, np.full(60, np.nan)])
def test_the_row_serves_where_numbers_hardly_differ(tmp_path, numbers):
    config = files(tmp_path, [{"event": numbers}, {"event": np.arange(60)}, {"y": np.ones(60)}])
    assert len(set(ids_of(config))) == 180
    assert ids_of(config, chunk_size=25) == ids_of(config)
    assert "33.3% of the events, the event numbers (event) hardly differ" in summary_of(config)["warnings"][0]


def test_files_that_begin_with_constant_columns_have_their_own_ids(tmp_path):
    constants = {name: np.ones(20) for name in "abcd"}
    assert len(set(ids_of(files(tmp_path, [constants] * 2)))) == 40


@pytest.mark.parametrize("copies", [1, 5, 40])
def test_sharing_is_the_number_of_events_to_an_id(copies):
    histograms = (mix(np.arange(1000) + 1000 * seed) % np.uint64(ID_BINS) for seed in range(50))
    found = [sharing((copies * np.bincount(bins.astype(int))).tolist()) for bins in histograms]
    assert np.mean(found) == pytest.approx(copies, rel=0.1)


def test_numbers_that_restart_in_every_file(tmp_path):
    part = {"event": np.arange(100)}
    assert summary_of(files(tmp_path, [part] * 2))["warnings"] == []
    assert "share each event number" in summary_of(files(tmp_path, [part] * 7))["warnings"][0]
    with pytest.raises(AnalysisError, match=r"datasets\.d: about \d\d selected events of S share each event number"):
        summary_of(files(tmp_path, [part] * 20))
    config = files(tmp_path, [], {"weight": 1, "event_id": []}, event_id="event")
    assert len(set(ids_of(config))) == 2000


def test_one_number_that_many_events_have(tmp_path):
    with pytest.raises(AnalysisError, match="share each event number"):
        summary_of(files(tmp_path, [{"event": np.minimum(np.arange(3000), 2500)}]))


def test_different_collisions_are_never_dropped_as_duplicates(tmp_path):
    part = {"run": np.ones(700, int), "event": np.arange(700)}
    for parts in ([part | {"event": np.minimum(np.arange(700), 690)}], [part, part]):
        with pytest.raises(AnalysisError, match="different collisions have the same run and event numbers"):
            summary_of(files(tmp_path, parts, DATA))
    config = files(tmp_path, [], DATA)
    source = config.sources["d"]
    assert "different collisions" in check_source(config, source, find_files(source, config)).problems[0]
    one, other = (select(files(tmp_path, [], DATA | {"files": f"{index}.root"}))[1] for index in range(2))
    config.sources["e"] = config.sources["d"]._replace(name="e")
    with pytest.raises(AnalysisError, match=r"datasets\.e: different collisions"):
        summarise(config, {"d": one, "e": other})
    copies = [part | {"x": np.arange(700.0) * rounding} for rounding in (1, 1 + 1e-6)]
    config = files(tmp_path, copies, DATA)
    assert len(set(ids_of(config))) == 700
    assert summary_of(config)["warnings"] == []


def test_data_files_must_agree_on_their_numbering(tmp_path):
    part = {"run": [1], "event": [5]}
    with pytest.raises(AnalysisError, match="by run, event and others by run, luminosityBlock, event"):
        summary_of(files(tmp_path, [part, part | {"luminosityBlock": [2]}], DATA))
