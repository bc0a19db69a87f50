import awkward as ak
import numpy as np
import pytest

from analysis.errors import AnalysisError
from tests.events.helpers import column, configure, nano_columns, select, vary, write_root

JETS = {"pt": "Jet_pt", "eta": "Jet_eta", "phi": "Jet_phi", "fields": {"tag": "Jet_btagDeepFlavB"}}
OBJECTS = {
    "jets": JETS | {"where": "Jet_pt > 60", "keep": 3, "sort_by": "tag"},
    "met": {"pt": "MET_pt", "phi": "MET_phi"},
}
PYTHON = """
import awkward as ak
from analysis.events.selection import ObjectList, Selected

def select(events):
    jets = events.Jet[events.Jet.pt > 60]
    two = ak.pad_none(jets, 2)
    cut = events.MET.pt > 20
    return Selected({"met": cut}, %s)
"""


@pytest.fixture(scope="module")
def nano(tmp_path_factory):
    columns = nano_columns(150)
    return columns, {"files": write_root(tmp_path_factory.mktemp("nano") / "a.root", columns), "weight": 1}


def python(folder, nano, arguments, **keys):
    (folder / "mine.py").write_text(PYTHON % arguments)
    return configure(folder, nano[1], selection="mine.py:select", **keys)


def kept_jets(columns, by):
    """An event loop: (pt, eta, phi, tag) of each passing event's hard jets, in falling order."""
    lists = zip(*(ak.to_list(columns[f"Jet_{name}"]) for name in ("pt", "eta", "phi", "btagDeepFlavB")), strict=True)
    events = [[jet for jet in zip(*event, strict=True) if jet[0] > 60] for event in lists]
    return [
        sorted(jets, key=lambda jet: -jet[by]) for jets, met in zip(events, columns["MET_pt"], strict=True) if met > 20
    ]


def assert_jets(table, expected, keep, fields):
    assert column(table, "feature:jets.count").tolist() == [len(jets) for jets in expected]
    assert f"feature:jets[{keep}].pt" not in table.column_names
    for position in range(keep):
        for index, field in enumerate(fields):
            values = [jets[position][index] if len(jets) > position else 0 for jets in expected]
            assert column(table, f"feature:jets[{position}].{field}").tolist() == values


def test_objects_in_yaml_become_sorted_and_padded_features(tmp_path, nano):
    selection = {"cuts": "MET_pt > 20", "objects": OBJECTS, "feature_sets": {"few": ["met", "jets[0].tag"]}}
    config = configure(tmp_path, nano[1], selection=selection, classifier={"features": ["jets", "met[0].pt"]})
    table, cutflow = select(config)
    assert_jets(table, kept_jets(nano[0], 3), 3, ["pt", "eta", "phi", "tag"])
    assert cutflow.feature_sets["few"] == ["met[0].pt", "met[0].phi", "jets[0].tag"]
    assert table.equals(select(config, chunk_size=7)[0])


@pytest.mark.parametrize("jets", ["jets", "jets[cut]", "ak.pad_none(jets, 5)", "ObjectList(jets, keep=4)"])
def test_objects_in_python_may_cover_all_events_or_the_passing_ones(tmp_path, nano, jets):
    arguments = f"objects={{'jets': {jets}, 'met': events.MET, 'pair': two[:, 0] + two[:, 1]}}"
    table, cutflow = select(python(tmp_path, nano, arguments))
    expected = kept_jets(nano[0], 0)
    assert_jets(table, expected, 4, ["pt", "eta", "phi"])
    assert [name for name in cutflow.features if name.startswith("met")] == ["met[0].pt", "met[0].phi"]
    assert (column(table, "feature:pair[0].mass") > 0).tolist() == [len(jets) > 1 for jets in expected]


@pytest.mark.parametrize(
    ("objects", "message"),
    [
        ("ObjectList(jets, fields=['btagDeepFlav'])", "no 'btagDeepFlav'; did you mean 'btagDeepFlavB'"),
        ("ObjectList(jets, sort_by='tag')", "no 'tag'"),
        ("ObjectList(jets, keep=99)", "from 0 to 20"),
        ("jets.pt", "expected records"),
        ("jets[:5]", "each of 150 events"),
        ("{'pt': jets.pt, 'phi': events.Jet.phi}", "'phi' must have a value for each"),
        ("{'pt': jets.pt, 'phi': events.MET.phi}", "'phi' must have a value for each"),
    ],
)
def test_mistakes_name_the_list(tmp_path, nano, objects, message):
    with pytest.raises(AnalysisError, match=f"the objects 'jets': .*{message}"):
        select(python(tmp_path, nano, f"objects={{'jets': {objects}}}"))


def test_external_scores_follow_a_shift_only_if_the_selection_computes_them(tmp_path, nano):
    shift = {"jes": {"shift": {"Jet_pt": {"up": "Jet_pt * 1.5", "down": "Jet_pt"}}}}
    arguments = "features={'score': ak.num(jets) / 20}"
    found = vary(python(tmp_path, nano, arguments, classifier={"scores": ["score"]}, uncertainties=shift))
    counts = np.array([len(jets) for jets in kept_jets(nano[0], 0)])
    np.testing.assert_allclose(found["nominal"].features["score"], counts / 20)
    assert found["jes:up"].features["score"].sum() > 1.2 * counts.sum() / 20
    with pytest.raises(AnalysisError, match="cannot follow this shift"):
        vary(python(tmp_path, nano, arguments, classifier={"scores": ["MET_phi"]}, uncertainties=shift))
