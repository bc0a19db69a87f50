"""A Python selection whose weight reads the generator's."""

import numpy as np
import pytest

from analysis.errors import AnalysisError
from tests.events.helpers import column, configure, select, write_root

SCALED = {"files": "a.root", "cross_section": 1, "unskimmed": True}


def weights(folder, weight, dataset):
    write_root(folder / "a.root", {"genWeight": np.array([3.0, 3.0, -3.0, 900.0]), "sf": np.full(4, 0.5)})
    (folder / "mine.py").write_text(
        "import numpy as np\nfrom analysis.events.selection import Selected\n"
        f"select = lambda events: Selected({{}}, {{'sf': events.sf}}, weight={weight})"
    )
    table, _ = select(configure(folder, dataset, selection="mine.py:select"))
    return column(table, "event_weight").tolist()


@pytest.mark.parametrize("weight", ["events.genWeight", "np.sign(events['genWeight']) * events.sf"])
def test_it_must_not_count_twice(tmp_path, weight):
    with pytest.raises(AnalysisError, match="has genWeight as a factor"):
        weights(tmp_path, weight, SCALED)


def test_it_may_count_once_or_decide_a_factor(tmp_path):
    assert weights(tmp_path, "events.genWeight", SCALED | {"generator_weight": 1}) == [3, 3, -3, 900]
    assert weights(tmp_path, "events.sf * (abs(events.genWeight) < 100)", SCALED) == [1.5, 1.5, -1.5, 0]
