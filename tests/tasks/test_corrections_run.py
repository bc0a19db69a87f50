"""The manual's corrections on CMS's own files, all the way to the workspace."""

import json

import numpy as np
import pytest
import uproot

from tests.events.helpers import configure, summary_of, vary
from tests.events.manual_corrections import JETS, LISTS, LOOSE, PILEUP, SHAPE, VETO
from tests.inference.sides import sides_of
from tests.tasks.law_runner import Law


@pytest.mark.slow
def test_the_templates_have_the_yields_of_the_varied_events(shared_data, tmp_path):
    for path in (shared_data / "public/corrections").iterdir():
        (tmp_path / path.name).symlink_to(path)
    path = shared_data / "public/nanoaod/nano_tt_v12.root"
    dataset = {"files": str(path), "cross_section": 1, "unskimmed": True}
    config = configure(
        tmp_path,
        {},
        processes={"S": {"signal": True}, "TT": {}},
        datasets={"S": dataset | {"cut": "event % 3 == 0"}, "TT": dataset | {"cut": "event % 3 > 0"}},
        selection=LOOSE | {"features": ["Jet_pt[0]", "PuppiMET_pt"]},
        classifier={"kind": "bdt", "folds": 2, "rounds": 3},
        corrections=PILEUP["corrections"] | SHAPE["corrections"],
        jets=JETS["jets"] | SHAPE["jets"],
        **VETO | LISTS,
    )
    Law(tmp_path).run("BuildHistograms", "--k", 1)
    (channel,) = json.loads(next((tmp_path / "output").rglob("workspace.json")).read_text())["channels"]
    sample = next(each for each in channel["samples"] if each["name"] == "TT")
    shapes = sides_of(sample)
    shapes.pop("mc_statistics_signal", None)

    found, scale = vary(config, "TT"), summary_of(config, ["TT"])["sources"]["TT"]["scale"]
    yields = {name: scale * each.weight.sum() for name, each in found.items()}
    assert sample["data"] == pytest.approx([yields["nominal"]])

    events = uproot.open(path)["Events"].arrays(["genWeight", "LHEScaleWeight", "LHEPdfWeight"], library="np")

    def changes(branch, members, central):
        weights = np.stack(events[branch]).astype(float)
        factors = weights[:, members] / weights[:, [central]]
        factors /= np.average(factors, axis=0, weights=events["genWeight"])
        return scale * found["nominal"].weight @ (factors[found["nominal"].entry] - 1)

    scales = changes("LHEScaleWeight", [0, 1, 3, 5, 7, 8], central=4)
    pdf = np.linalg.norm(changes("LHEPdfWeight", slice(1, 101), central=0))
    sides = {"scale:up": scales.max(), "scale:down": scales.min(), "pdf:up": pdf, "pdf:down": -pdf}
    yields |= {name: yields["nominal"] + change for name, change in sides.items()}
    assert len(shapes) == 2 + 8 + 2 + 2
    for name, shape in shapes.items():
        expected = [yields[f"{name}:{side}"] - yields["nominal"] for side in ("up", "down")]
        change = np.ravel([shape["hi_data"], shape["lo_data"]]) - sample["data"]
        assert change == pytest.approx(expected, rel=1e-3, abs=1e-6 * yields["nominal"]), name
