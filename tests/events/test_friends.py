import awkward as ak
import numpy as np
import pytest
import uproot

from analysis.errors import AnalysisError
from analysis.events.readers.files import find_files
from analysis.events.readers.opening import inspect_file
from analysis.steps.selection.check_inputs import check_dataset
from tests.events.helpers import column, configure, select, write_root

JETS = ak.Array([[50.0, 40.0], [], [20.0]])
FRIENDS = "friends/{stem}_Friend.root"


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "friends").mkdir()
    for index in range(2):
        events = np.arange(3) + 3 * index
        write_root(tmp_path / f"{index}.root", {"event": events, "Jet_pt": JETS, "x": events * 1.0})
        friend = {"event": events.astype(np.int32), "Jet_factor": JETS * 0 + index + 1, "x": events * 2.0}
        write_root(tmp_path / f"friends/{index}_Friend.root", friend, tree="Friends")
    return tmp_path


def study(folder, friends, feature):
    selection = feature if ":" in feature else {"features": {"f": feature}}
    return configure(folder, {"files": "?.root", "weight": 1, "friends": friends}, selection=selection)


def values(*arguments):
    return column(select(study(*arguments), chunk_size=2)[0], "feature:f").tolist()


def test_each_file_gets_its_friends_columns(folder):
    (folder / "mine.py").write_text(
        "import awkward as ak\nfrom analysis.events.selection import Selected\n"
        "select = lambda e: Selected({}, {'f': ak.sum(e.Jet.pt * e.Jet.factor, axis=1)})"
    )
    for feature in ("sum(Jet_pt * Jet_factor)", "mine.py:select"):
        assert values(folder, FRIENDS, feature) == [90, 0, 20, 180, 0, 40]
    for index in range(2):
        (folder / f"{index}.csv").write_text("score\n1\n2\n3")
        with uproot.update(folder / f"{index}.root") as file:
            file.mktree("more", {"y": np.full(3, 100.0)})
    friends = [{"file": FRIENDS, "prefix": "new_"}, {"tree": "more"}, "{folder}/{stem}.csv"]
    assert values(folder, friends, "new_x - x + y + score") == [101, 103, 105, 104, 106, 108]
    config = study(folder, friends, "score")
    assert check_dataset(config, config.all_datasets["d"], find_files(config.all_datasets["d"], config)).problems == []


@pytest.mark.parametrize(
    ("friends", "replaced", "message"),
    [
        (FRIENDS, None, "both have a column 'x', with other values"),
        ({"file": FRIENDS, "prefix": "f"}, {"event": [2, 1, 0]}, "has other events, or another order"),
        (FRIENDS, {"y": [1, 2]}, "has 3 events, but its friend .* has 2"),
        ("friends/0_Friend.root", None, "friends: .*would be the friend of both"),
        ("friends/*.root", None, "must be one file"),
        ("friends/{name}", None, "friends: no file matches"),
    ],
)
def test_a_friend_that_does_not_fit(folder, friends, replaced, message):
    if replaced:
        write_root(folder / "friends/0_Friend.root", replaced)
    with pytest.raises(AnalysisError, match=message):
        values(folder, friends, "x")


@pytest.mark.parametrize(
    ("in_file", "in_friend", "event_id", "prefix"),
    [
        ("EventNumber", "EventNumber", None, "f_"),
        ("serial", "serial", ["serial"], "f_"),
        ("serial", "serial", None, "f_"),
        ("event", "evt", None, "f_"),
        ("serial", "event", ["serial"], ""),
        ("mass", "mass", None, "f_"),
        ("mass", "mass", None, ""),
        ("Jet_pt", "Jet_pt", None, "f_"),
    ],
)
def test_a_friend_in_another_order_is_refused_whatever_shows_it(tmp_path, in_file, in_friend, event_id, prefix):
    rng = np.random.default_rng(0)
    telling = {"mass": rng.random(60), "Jet_pt": ak.unflatten(rng.random(120), np.full(60, 2))}.get(
        in_file, np.arange(60)
    )
    write_root(tmp_path / "a.root", {in_file: telling, "x": np.arange(60.0)})
    dataset = {"files": "a.root", "weight": 1, "friends": [{"file": "friend.root", "prefix": prefix}]}
    config = configure(tmp_path, dataset, selection={"features": {"f": f"x - {prefix}y"}}, event_id=event_id)

    write_root(tmp_path / "friend.root", {in_friend: telling, "y": np.arange(60.0)})
    assert not column(select(config, chunk_size=40)[0], "feature:f").any()

    order = np.r_[:58, 59, 58]
    write_root(tmp_path / "friend.root", {in_friend: telling[order], "y": np.arange(60.0)[order]})
    with pytest.raises(AnalysisError, match="another order") as refusal:
        select(config, chunk_size=40)
    assert "prefix" not in str(refusal.value)


def test_a_friend_with_corrected_values_is_in_order(tmp_path):
    mass, jets = np.linspace(1, 2, 50), np.arange(50) % 2
    write_root(tmp_path / "a.root", {"mass": mass, "jets": jets})
    write_root(tmp_path / "friend.root", {"mass": mass * 1.1, "jets": 1 - jets})
    dataset = {"files": "a.root", "weight": 1, "friends": [{"file": "friend.root", "prefix": "new_"}]}
    table, _ = select(configure(tmp_path, dataset, selection={"features": {"f": "new_mass / mass"}}))
    assert column(table, "feature:f") == pytest.approx(1.1)


def test_a_changed_friend_changes_the_file(folder):
    def state():
        config = study(folder, "{folder}/" + FRIENDS, "x")
        file = find_files(config.all_datasets["d"], config)[0]
        return file, inspect_file(file.path, None, config.all_datasets["d"].entry.friends)

    stat, content = state()
    write_root(folder / "friends/0_Friend.root", {"y": np.ones(3)})
    assert state()[0] != stat
    assert state()[1] != content
