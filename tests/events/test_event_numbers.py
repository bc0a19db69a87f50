import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from analysis.errors import AnalysisError
from analysis.events.bookkeeping.repeats import find_repeats
from analysis.events.readers.files import find_files
from analysis.steps.selection.check_inputs import check_dataset
from tests.events.helpers import column, configure, reader, select, summary_of, write_root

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


def test_numbers_that_restart_in_every_file(tmp_path):
    part = {"event": np.arange(100)}
    assert summary_of(files(tmp_path, [part] * 4))["warnings"] == []
    assert "on average 5.0 selected events of S" in summary_of(files(tmp_path, [part] * 5))["warnings"][0]
    with pytest.raises(AnalysisError, match=r"datasets\.d: on average 11\.0 selected events of S share"):
        summary_of(files(tmp_path, [part] * 11))
    config = files(tmp_path, [], {"weight": 1, "event_id": []}, event_id="event")
    assert len(set(ids_of(config))) == 1100


def test_one_number_that_many_events_have(tmp_path):
    with pytest.raises(AnalysisError, match=r"on average 84\.2 selected"):
        summary_of(files(tmp_path, [{"event": np.minimum(np.arange(3000), 2500)}]))


def test_different_collisions_are_never_dropped_as_duplicates(tmp_path):
    part = {"run": np.ones(700, int), "event": np.arange(700)}
    for parts in ([part | {"event": np.minimum(np.arange(700), 690)}], [part, part]):
        with pytest.raises(AnalysisError, match="different collisions have the same run and event numbers"):
            summary_of(files(tmp_path, parts, DATA))
    config = files(tmp_path, [], DATA)
    source = config.all_datasets["d"]
    assert "different collisions" in check_dataset(config, source, find_files(source, config)).problems[0]
    one, other = (select(files(tmp_path, [], DATA | {"files": f"{index}.root"}))[0] for index in range(2))
    config.all_datasets["e"] = config.all_datasets["d"]._replace(name="e")
    with pytest.raises(AnalysisError, match=r"datasets\.e: different collisions"):
        find_repeats(config, {"d": [reader(one)], "e": [reader(other)]})
    copies = [part | {"x": np.arange(700.0) * rounding} for rounding in (1, 1 + 1e-6)]
    config = files(tmp_path, copies, DATA)
    assert len(set(ids_of(config))) == 700
    assert summary_of(config)["warnings"] == []


def test_data_files_must_agree_on_their_numbering(tmp_path):
    part = {"run": [1], "event": [5]}
    with pytest.raises(AnalysisError, match="by run, event and others by run, luminosityBlock, event"):
        summary_of(files(tmp_path, [part, part | {"luminosityBlock": [2]}], DATA))


def test_duplicates_are_found_without_any_feature(tmp_path):
    for name in ("a", "b"):
        write_root(tmp_path / f"{name}.root", {"run": np.ones(5, int), "event": np.arange(5)})
    config = configure(tmp_path, {"files": "*.root", **DATA}, classifier="none", selection={"cuts": "run > 0"})
    summary = summary_of(config)
    assert (summary["sources"]["d"]["events"], summary["sources"]["d"]["duplicates"]) == (5, 5)


def test_one_different_collision_among_many_duplicates_is_reported(tmp_path):
    part = {"run": np.ones(2000, int), "event": np.arange(2000), "x": np.arange(2000.0)}
    summary = summary_of(files(tmp_path, [part, part | {"x": np.arange(2000.0) % 1999}], DATA))
    assert "0.05% of the collisions that are dropped" in summary["warnings"][0]
    data = summary["sources"]["d"]
    assert (data["events"], data["duplicates"], data["channels"][""]["yield"]) == (2000, 2000, 2000)
    assert data["cutflow"][-1] == {"cut": "not seen before", "events": 2000, "yield": 2000}


@pytest.fixture(scope="module")
def collisions(tmp_path_factory):
    return files(tmp_path_factory.mktemp("collisions"), [], DATA)


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.lists(st.lists(st.sampled_from([128, 2**63, 2**64 - 1]) | st.integers(0, 20), max_size=30), max_size=5))
def test_duplicates_are_all_but_the_first(collisions, chunks):
    seen = set()
    expected = [[row for row, id_ in enumerate(chunk) if id_ in seen or seen.add(id_)] for chunk in chunks]
    ids = [np.array(chunk, np.uint64) for chunk in chunks]
    columns = [{"event_id": each, "event_weight": np.ones(len(each)), "feature:x": each % 7} for each in ids]
    tables = [pa.table(each | {"channel": [""] * len(each["event_id"])}) for each in columns]
    repeats = find_repeats(collisions, {"d": [reader(table) for table in tables]})
    assert ([rows.tolist() for rows in repeats.rows["d"]], repeats.warnings) == (expected, [])


@pytest.mark.parametrize(
    ("names", "event_id"),
    [
        (("Run", "lumi", "evt"), ["Run", "lumi", "evt"]),
        (("Run", "LS", "evt"), ["evt", "LS", "Run"]),
        (("a", "b", "c"), ["a", "b", "c"]),
        (("runNumber", "lumiBlock", "eventNumber"), None),
        (("run", "luminosityBlock", "evt"), ["run", "evt"]),
        (("run", "luminosityBlock", "event"), []),
    ],
)
def test_the_golden_json_follows_the_numbering(tmp_path, names, event_id):
    (tmp_path / "golden.json").write_text('{"5": [[1, 2]]}')
    part = dict(zip(names, ([5, 5, 5, 1], [1, 2, 3, 1], [3, 4, 1, 5]), strict=True))
    config = files(tmp_path, [part], DATA, golden_json="golden.json", event_id=event_id)
    assert column(select(config)[0], "entry").tolist() == [0, 1]


def test_the_golden_json_needs_a_luminosity_block(tmp_path):
    (tmp_path / "golden.json").write_text('{"5": [[1, 2]]}')
    with pytest.raises(AnalysisError, match="golden_json needs each collision's run and luminosity block"):
        select(files(tmp_path, [{"run": [5], "evt": [1]}], DATA, golden_json="golden.json", event_id=["run", "evt"]))
