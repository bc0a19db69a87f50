"""Every function that really runs for a file of a full analysis is in that file's fingerprint, or is plumbing."""

import json
import subprocess
import sys

import pytest

from tests.tasks.law_runner import Law
from tests.tasks.studies import small_demo

pytestmark = pytest.mark.slow

ANALYSIS = {
    "datasets": {
        "WH125": {"process": "VH", "cross_section": 20},
        "WH200": {"process": "VH", "cross_section": 10},
        "TT": {"cross_section": 831.8},
        "WJets": {"cross_section": 8700},
        "data": {"data": True},
    },
    "hypotheses": {"parameter": "mass", "points": {125: "WH125", 200: "WH200"}},
    "uncertainties": {
        "jes": {"shift": {"Jet_pt": {"up": "Jet_pt * 1.03", "down": "Jet_pt * 0.97"}}},
        "tilt": {
            "weight": {"up": "1 + MET_pt / 1000", "down": "1 / (1 + MET_pt / 1000)"},
            "keep_yield": {"before": "trigger"},
            "processes": "TT",
        },
    },
    "binning": {"k": 5},
    "scan": {"k": [5], "methods": ["kmeans"], "splits": 2},
    "bias_test": {"k": [5], "splits": 2},
    "comparison": {"classifiers": "bdt", "max_events": 1000},
}


@pytest.fixture(scope="module")
def traced(tmp_path_factory):
    law = Law(tmp_path_factory.mktemp("traced"))
    law.write(small_demo(**ANALYSIS))
    command = [sys.executable, "-m", "tests.tasks.tracing", "traced.json", "Report", "ExportModel", "Freeze"]
    done = subprocess.run(command, cwd=law.folder, env=law.environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return json.loads((law.folder / "traced.json").read_text())


def test_all_that_ran_is_in_the_fingerprint(traced):
    assert {path: names for path, names in traced["lacking"].items() if names} == {}


def test_the_trace_sees_the_steps_and_the_wiring_of_every_step(traced):
    assert set(traced["ran"]) >= {
        "analysis.steps.selection.select:select_events",
        "analysis.classifiers.model:load_model",
        "analysis.events.variations:rescaling",
        "tasks.scoring:WeighedEvents.scale",
        "tasks.scoring:scored_events",
        "tasks.report:Report.run",
    }


def test_a_fingerprint_does_not_simply_hold_everything(traced):
    assert "analysis.config.friends:Friend" in traced["in_selection"]
    modules = {name.partition(":")[0] for name in traced["in_selection"]}
    assert not modules & {"analysis.config.plots", "analysis.steps.training.train", "tasks.scoring"}
