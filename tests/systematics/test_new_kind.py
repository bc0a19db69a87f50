"""The kind that docs/contributing.md shows needs no more than its line in the registry."""

import numpy as np
import pytest

from analysis.errors import AnalysisError
from analysis.systematics.registry import KINDS
from tests.events.helpers import configure, vary
from tests.systematics.test_uncertainties import built, modifiers
from tests.tasks.law_runner import ROOT
from tests.test_docs import blocks


@pytest.fixture(autouse=True)
def registered():
    module = {}
    exec(blocks(ROOT / "docs/contributing.md", "python")[0], module)
    KINDS.append(module["Stretch"])
    yield
    KINDS.pop()


def test_it_changes_the_events(tmp_path):
    (tmp_path / "a.csv").write_text("x\n1\n2\n")
    sections = {"selection": {"features": "x"}, "uncertainties": {"u": {"stretch": "x", "by": "50%"}}}
    varied = vary(configure(tmp_path, {"files": "a.csv", "weight": 1}, **sections))
    np.testing.assert_equal([varied[name].features["x"] for name in ("u:up", "u:down")], [[1.5, 3], [0.5, 1]])


def test_it_reaches_the_workspace_with_the_common_options():
    workspace = built(uncertainties={"x": {"stretch": "a", "processes": "TT", "split": "era", "channels": "e"}})
    assert set(modifiers(workspace, "histosys")) == {("2016_e", "TT", "x_2016"), ("2017_e", "TT", "x_2017")}


def test_its_mistakes_name_their_key():
    with pytest.raises(AnalysisError, match=r"uncertainties\.x\.by: give a fraction"):
        built(uncertainties={"x": {"stretch": "a", "by": 2}})
