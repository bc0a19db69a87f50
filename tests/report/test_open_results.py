"""An unbounded band and a binding range on their way to the files, the terminal and the page."""

import json
import math
from dataclasses import replace

import numpy as np
import pytest

from analysis.inference.engine.ranges import Binding, describe_bindings
from analysis.plots import limits as limit_plots
from analysis.plots.hypotheses import limit_against_parameter
from analysis.plots.style import style_of
from analysis.records.fit import LimitRecord
from analysis.records.hypotheses import Excluded, HypothesisLimit, HypothesisScan
from analysis.steps.fits.fit import FitInput, compute_limit
from tasks.core import terminal
from tests.inference.models import ratio_of_two_rates
from tests.report.results import make_page
from tests.report.test_exports import hepdata
from tests.report.test_page import cached_case, text_of

BANDS = (0.25, 0.5, 1.0, 4.0, math.inf)


def with_limit(**changes):
    config, results = cached_case("usual")
    return config, replace(results, limit=replace(results.limit, **changes))


def open_scan():
    points = [
        HypothesisLimit("100", 100.0, 2.0, [0.2, 0.3, 0.5, 0.8, 1.4], 0.6, 5, overlap_with_next=0.9),
        HypothesisLimit("200", 200.0, 0.5, list(BANDS), 2.0, 5),
    ]
    nothing = Excluded([], [])
    return HypothesisScan("mass", "GeV", 0.95, points, nothing, nothing, [])


def test_an_unbounded_band_is_null_in_json_and_comes_back():
    record = compute_limit(FitInput(ratio_of_two_rates()), 0.95, "native", calculator="asymptotic")
    assert json.loads(record.to_bytes())["expected"][3:] == [None, None]
    assert LimitRecord.from_bytes(record.to_bytes()) == record
    assert HypothesisScan.from_bytes(open_scan().to_bytes()) == open_scan()


def test_the_terminal_shows_the_numbers_beside_an_unbounded_band(capsys):
    terminal.show_table("Limit", list("abcde"), [BANDS])
    assert capsys.readouterr().out.split()[-5:] == ["0.25", "0.5", "1", "4", "unbounded"]


def test_the_page_and_hepdata_leave_an_unbounded_band_open():
    config, results = with_limit(expected=BANDS)
    assert "0.250; 0.500; 1.00; 4.00; unbounded" in text_of(make_page(config, results, []))
    (cell,) = hepdata(config, results)["limit.yaml"][0]["dependent_variables"][0]["values"]
    assert [error["asymerror"] for error in cell["errors"]] == [
        {"minus": -0.5, "plus": 3},
        {"minus": -0.75, "plus": ""},
    ]


def test_figures_draw_an_unbounded_band_beyond_all_other_limits():
    style = style_of(cached_case("usual")[0])
    (axes,) = limit_plots.limit_bands([("This report", {"expected": BANDS})], 0.95, style).axes
    outer_band = axes.collections[0].get_paths()[0].vertices
    assert outer_band[:, 0].max() == axes.get_xlim()[1] > 4
    (axes,) = limit_against_parameter(open_scan(), style).axes
    outer_band = axes.collections[0].get_paths()[0].vertices
    assert np.isfinite(outer_band).all()
    assert outer_band[outer_band[:, 0] == 200, 1].max() > 1.4 * 2.0


@pytest.mark.parametrize("measurement", [False, True])
def test_a_binding_range_comes_before_the_result(measurement):
    (warning,) = describe_bindings([Binding("'mu_top'", "upper", 2.0)])
    config, results = with_limit(warnings=[warning, "Few simulated events."])
    if measurement:
        config, results = cached_case("measurement")
        results = replace(results, best_fit=replace(results.best_fit, warnings=[warning, "Few simulated events."]))
    text = text_of(make_page(config, results, []))
    assert text.index(warning) < text.index(results.sentences(config)[0]) < text.index("Few simulated events.")
