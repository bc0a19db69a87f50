"""The one call of a notebook. tests/tasks/test_runs.py compares its limit with the workflow's."""

import numpy as np
import pandas as pd
import pytest

from analysis.errors import AnalysisError
from analysis.notebook import analyse
from tests.binning.toys import gaussian_events

PROCESSES = {"S": {"signal": True}, "B": {"norm_uncertainty": 0.1}}
SCORES, PROCESS, WEIGHT = gaussian_events(n_classes=2, n_events=2000)
FRAME = pd.DataFrame({"s": SCORES[:, 0], "process": np.array(["S", "B"])[PROCESS], "weight": WEIGHT, "x": 0.0})


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({"side": np.arange(2000) < 15}, {"channel": "side"}, "channel 'True' has 7 simulated background events"),
        ({"side": ["a"] * 1999 + [None]}, {"channel": "side"}, "'side' of the frame has no value in 1 row"),
        ({"process": [1, "C"] * 1000}, {}, "process '1' that is not among"),
        ({}, {"uncertainties": {"u": {"weight": {"up": "1 / x"}}}}, "'1 / x' is not finite"),
    ],
)
def test_what_would_give_a_wrong_limit_is_refused(columns, options, message):
    with pytest.raises(AnalysisError, match=message):
        analyse(FRAME.assign(**columns), ["s"], PROCESSES, k=3, **options)


@pytest.mark.slow
def test_a_background_of_a_few_heavy_events_gets_the_workflows_warning():
    frame = FRAME.assign(weight=np.where(np.arange(2000) == 1, 1e6, WEIGHT))
    with pytest.warns(UserWarning, match="effective simulated events"):
        assert analyse(frame, ["s"], PROCESSES, k=3).bins["inclusive"].n_bins == 1
