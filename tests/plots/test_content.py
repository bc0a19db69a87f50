"""The figures draw the numbers that they are given."""

from dataclasses import replace

import numpy as np
import pytest
from matplotlib.colors import to_hex
from matplotlib.text import Text
from scipy import stats

from analysis.config.statistics import Process
from analysis.inference import Impact
from analysis.plots import centres, classifier, fit, limits, model, stacks
from analysis.plots.names import Names
from analysis.plots.sheets import Panel, distribution_sheet
from analysis.plots.style import Style, style_of
from analysis.records.checks import Template
from analysis.records.classifier import ScoreStacks
from analysis.records.distributions import Distribution, Predicted
from analysis.records.yields import ChannelYields
from tests.report.results import HOSTILE, drawings, make_case, make_config, make_scan, make_training

STYLE = Style({"S": Process(signal=True), "big": Process(label="_top", color="#123456"), HOSTILE: Process()})
CHANNEL = ChannelYields(
    yields=[[1, 2, 6], [90, 30, 9], [10, 6, -3]],
    variances=[[5, 5, 5], [12, 3, 0.5], [4, 1, 0.5]],
    data=[0, 40, None],
    centres=[[0.1, 0.8, 0.1], [0.3, 0.3, 0.4], [0.64, 0.36, 0]],
)
RESULTS = make_case("usual")[1]


def artist(axes, label):
    (found,) = (child for child in axes.get_children() if child.get_label() == label)
    return found


def extent(area, x):
    """The lowest and highest point of a stepped area above x."""
    corners = area.get_paths()[0].vertices
    (x0, y0), (x1, _) = corners[:-1].T, corners[1:].T
    crossing = y0[(np.minimum(x0, x1) < x) & (x < np.maximum(x0, x1))]
    return crossing.min(), crossing.max()


def legend(figure):
    return [text.get_text() for text in (figure.legends or [figure.axes[0].get_legend()])[0].get_texts()]


def test_bin_stack_shows_the_templates_of_the_fit():
    figure = stacks.bin_stack(CHANNEL, STYLE)
    main, ratio, sensitivity = figure.axes
    assert legend(figure) == ["Data", "_top", HOSTILE, "Negative yield", "Total", "MC statistics", "S", "Blinded"]
    assert [extent(artist(main, HOSTILE), x)[1] for x in range(3)] == [10, 6, 0]
    assert [extent(artist(main, "_top"), x)[1] for x in range(3)] == [100, 36, 9]
    assert [extent(artist(main, "MC statistics"), x) for x in range(3)] == [(96, 104), (34, 38), (5, 7)]
    np.testing.assert_array_equal(artist(main, "Total").get_ydata()[::3], [np.nan, np.nan, 6])
    assert extent(main.collections[2], 2) == (6, 9)  # what the negative process takes away
    assert [extent(sensitivity.collections[0], x)[1] for x in range(3)] == pytest.approx([1 / 10, 2 / 6, 6**0.5])
    np.testing.assert_array_equal(artist(main, "Data").get_ydata(), [0, 40, np.nan])
    np.testing.assert_allclose(artist(ratio, "Data").get_ydata(), [0, 40 / 36, np.nan])
    assert [np.ptp(extent(artist(ratio, "Blinded"), x)) for x in range(3)] == [0, 0, np.ptp(ratio.get_ylim())]


def test_data_have_poisson_intervals_but_not_in_empty_or_blinded_bins():
    *bar, _ = stacks.bin_stack(CHANNEL, STYLE).axes[0].lines[-2].get_ydata()
    assert bar == pytest.approx(stats.chi2.ppf([0.158655, 0.841345], [80, 82]) / 2, rel=1e-5)


def test_an_excess_beyond_the_ratio_panel_gets_an_arrow():
    ratio = stacks.bin_stack(replace(CHANNEL, data=[100, 36, 50]), STYLE).axes[1]
    assert [line.get_xdata().tolist() for line in ratio.lines if line.get_marker() == "^"] == [[2]]


def test_top_bins_and_a_magnified_signal():
    weak = replace(CHANNEL, yields=[[0.001, 0.002, 0.006], *CHANNEL.yields[1:]], data=[3, None, None])
    figure = stacks.bin_stack(weak, STYLE, top=2)
    assert figure.axes[0].get_xlim() == (0.5, 2.5)
    assert artist(figure.axes[0], "S \N{MULTIPLICATION SIGN} 1,000").get_ydata()[:2] == pytest.approx([2, 6])
    assert "Data" not in legend(figure)
    assert figure.legends[0].get_title().get_text() == "Data are blinded"


def test_score_stack_takes_the_bins_of_its_class():
    sums = ScoreStacks([[0] * 4, [1, 2, 3, 4], [0] * 4], np.zeros((3, 4)), None, [0, 0.5, 1])
    figure = stacks.score_stack(replace(RESULTS.performance, classes=["S", "big"], stacks=sums), 1, STYLE)
    assert [extent(artist(figure.axes[0], "_top"), x)[1] for x in (0.25, 0.75)] == [3, 4]
    assert figure.axes[0].get_xlabel() == "_top score"


def test_a_class_that_never_wins_gives_an_empty_figure():
    sums = ScoreStacks(np.zeros((3, 2)), np.zeros((3, 2)), [0, 0], [0, 0.5, 1])
    low, high = (
        stacks.score_stack(replace(RESULTS.performance, classes=["S"], stacks=sums), 0, STYLE).axes[0].get_ylim()
    )
    assert 0 < low < high < np.inf


@pytest.mark.parametrize(("yields", "is_log"), [([40, 30, 20, 10, 5, 2], False), ([900, 30, 20, 10, 5, 2], True)])
def test_a_sheet_puts_each_number_where_its_ticks_say(yields, is_log):
    """A spike, such as that of absent objects, makes the axis logarithmic."""
    predicted = Predicted({"S": [0] * 6, "big": yields}, [0] * 6)
    shown = Distribution("x", list(range(100, 800, 100)), [10] * 6, predicted)
    figure = distribution_sheet([Panel(shown)], "", STYLE)
    places = {each.get_text(): each.get_transform().transform(each.get_position()) for each in figure.findobj(Text)}
    counts, ratios = (each for each in figure.artists if each.get_label() == "Data")
    label, height = ("10³", 1000) if is_log else ("20", 20)
    assert counts.get_transform().transform((400, height)) == pytest.approx([places["400"][0], places[label][1]])
    assert ratios.get_ydata() == pytest.approx(10 / np.array(yields))


def test_a_template_shows_a_change_in_one_full_bin_of_many():
    nominal = [1.0] * 99 + [50.0]
    up = [*nominal[:-1], 55.0]
    template = Template("jes", "all", "big", None, nominal, up, nominal, [0.0] * 100, up, nominal)
    assert "10" in [text.get_text() for text in model.template_sheet([template], STYLE).findobj(Text)]


def test_a_signal_that_the_fit_does_not_find_is_drawn_as_predicted():
    before, after = Predicted({"S": [1, 2], "big": [9, 4]}, [1, 1]), Predicted({"S": [0, 0], "big": [10, 4]}, [1, 1], 0)
    axes, lower = stacks.ranked_bins(Distribution("", [-2, -1, 0], [11, 3], before, after), STYLE).axes
    assert artist(lower, "(S + B) / B").get_ydata()[:2] == pytest.approx([1.1, 1.5])
    assert "signal drawn at μ = 1" in axes.texts[-1].get_text()


@pytest.mark.parametrize("log", [False, True])
def test_a_signal_shows_its_dip(log):
    predicted = Predicted({"S": [8, -30, 0], "big": [50, 40, -2]}, [1] * 3)
    axes = stacks.distribution(Distribution("x", [0, 1, 2, 3], None, predicted), STYLE, log=log).axes[0]
    if log:
        assert artist(axes, "S").get_ydata()[:3].tolist() == [8, 0, 0]
        assert artist(axes, "S, negative").get_ydata()[:3].tolist() == [0, 30, 0]
    else:
        assert artist(axes, "S").get_ydata()[:3].tolist() == [8, -30, 0]
        assert axes.get_ylim()[0] < -30
    assert artist(axes, "Total").get_ydata()[6] == -2


def test_the_sensitivity_of_a_dip_is_negative():
    panel = stacks.bin_stack(replace(CHANNEL, yields=[[-20, 2, 6], *CHANNEL.yields[1:]]), STYLE).axes[-1]
    assert extent(panel.collections[0], 0) == (-2, 0) and panel.get_ylim()[0] < -2


def test_a_template_shows_the_change_of_a_negative_bin():
    template = Template("jes", "all", "big", None, [-10.0, 4], [-9, 4], [-12, 4], [0, 0], [-9, 4], [-12, 4])
    figure = model.template_sheet([template], STYLE)
    assert artist(figure, "Up, raw").get_ydata() == pytest.approx([10, 0])


def test_radars_start_with_the_most_signal():
    first = centres.radars(CHANNEL, list(STYLE.processes), STYLE).axes[1]
    assert first.get_title() == "Bin 2: S = 6, S / √B = 2.4"
    assert np.hypot(*first.collections[0].get_offsets().T).tolist() == pytest.approx([0.8, 0.6, 0])


def test_limit_against_k():
    scan, _ = make_scan(250, 250)
    axes = limits.limit_against_k(scan, "kmeans", 0.9, STYLE).axes[0]
    ks = np.array([10, 30, 100, 250, 500])
    np.testing.assert_allclose(artist(axes, "kmeans").get_xydata().T, [ks, 3.8 * (1 + 3 / ks)])
    np.testing.assert_allclose(artist(axes, "Standard at equal k").get_ydata(), 4 * (1 + 3 / ks))
    assert artist(axes, "Standard, k = 30").get_ydata() == pytest.approx([4.4, 4.4])
    assert "90% CL" in axes.get_ylabel()


def test_method_comparison_marks_the_recommendation():
    scan, _ = make_scan(250, 250)
    marked = artist(limits.method_comparison(scan, STYLE).axes[0], "Recommended").get_xydata()
    assert marked[0] == pytest.approx([30, 100 * (1 - 0.85 * 1.01 / 1.1)], abs=0.5)


def test_bias_test_keeps_its_halves_apart():
    test = replace(RESULTS.bias.tests[0], k=5, train=[1, 2, 3, 4, 5], test=[2, 3, 4, 5, 6], verdict="biased")
    axes, lower = limits.bias_test(replace(RESULTS.bias, tests=[test]), 0.95, STYLE).axes
    assert [artist(axes, half).get_ydata()[0] for half in ("Training half", "Test half")] == [3, 4]
    assert lower.get_xticklabels()[0].get_text() == "5\nbiased"


def test_impacts_show_the_largest_first_and_a_free_parameter_as_text():
    shifts = {"prefit_up": 0.4, "prefit_down": -0.3, "postfit_up": 0.2, "postfit_down": -0.1}
    rows = [Impact(f"p{i}", value=0.5, error=0.25, constrained=i > 0, **shifts) for i in range(50)]
    no_bins = replace(RESULTS.impacts.bin_factors, mc_impact=0)
    pulls, impacts = fit.impacts(
        replace(RESULTS.impacts, parameters=rows, bin_factors=no_bins, blind=False), STYLE
    ).axes
    assert [label.get_text() for label in pulls.get_yticklabels()] == [f"p{i}" for i in range(20)]
    assert pulls.yaxis_inverted()
    assert [text.get_text() for text in pulls.texts] == ["free: 0.5 ± 0.25"]
    assert len(pulls.containers[0][0].get_xdata()) == 19
    assert {bars.get_label()[0] + bars.get_label()[4:]: bars[0].get_width() for bars in impacts.containers} == {
        "+post-fit": 0.2,
        "\N{MINUS SIGN}post-fit": -0.1,
        "+pre-fit": 0.4,
        "\N{MINUS SIGN}pre-fit": -0.3,
    }


@pytest.mark.parametrize("degrees", [1, 2, 499])
def test_goodness_of_fit_draws_the_chi_square_density(degrees):
    result = replace(RESULTS.goodness_of_fit, degrees_of_freedom=degrees, statistic=0.0, p_value=1.0)
    x, density = fit.goodness_of_fit(result, STYLE).axes[0].lines[0].get_data()
    np.testing.assert_allclose(density, stats.chi2.pdf(x, degrees))


@pytest.mark.filterwarnings("error")
def test_significance_beyond_the_range_of_floats():
    figure = fit.significance(replace(RESULTS.significance, expected=2.0, observed=80.0), STYLE)
    assert [label.split(": ")[1][:-1] for label in legend(figure)] == ["2.00", "80.00"]
    assert figure.axes[0].lines[-2].get_ydata() == pytest.approx([0.02275], rel=1e-3)


def test_training_figures_mark_what_was_kept():
    kept = classifier.training_curves(make_training("dnn"), STYLE).axes[0].lines[2]
    assert kept.get_xydata()[0] == pytest.approx([9, 1.12])
    best = artist(classifier.svm_search(make_training("svm"), STYLE).axes[0], "Best point")
    assert best.get_xydata()[0] == pytest.approx([0.01, 10])


def test_confusion_matrix_has_a_row_for_each_process():
    result = replace(
        RESULTS.performance,
        confusion=[[0.9, 0.1], [0.3, 0.7], [0, 1]],
        classes=["a", "b"],
        processes=list(STYLE.processes),
    )
    axes = classifier.confusion_matrix(result, STYLE).axes[0]
    assert {text.get_position(): text.get_text() for text in axes.texts}[0, 1] == "30"
    assert [label.get_text() for label in axes.get_yticklabels()] == ["S", "_top", HOSTILE]


def test_a_process_keeps_its_colour_and_a_channel_shows_its_own_luminosity():
    colours, headers = [], {}
    for drawing in drawings(*make_case("eras")):
        headers[drawing.name] = {axes.get_title("right") for axes in drawing.figure.axes} - {""}
        for child in drawing.figure.axes[0].get_children():
            if str(child.get_label()).startswith("top pairs"):
                colours.append(to_hex(child.get_facecolor() if hasattr(child, "get_facecolor") else child.get_color()))
    assert colours == ["#123456"] * 9  # ROC, three scores, two channels in two orders, and their bins by S / B
    assert headers["bins 0 17_mu"] == headers["centres 0 17_mu"] == {"41.5 fb⁻¹"}
    assert headers["bins 1 18_mu"] == {"60 fb⁻¹"}
    assert headers["limit"] == {"101.5 fb⁻¹"}


@pytest.mark.parametrize(
    ("name", "title"),
    [
        ("jet_energy", "jet energy"),
        ("jes_2016_APV", "Jet energy scale, 2016 APV"),
        ("jes_2016_SR1l", "Jet energy scale, One lepton, 2016"),
        ("norm_TT", "top pairs normalisation"),
        ("mu_TT_2016", "top pairs factor, 2016"),
        ("mc_statistics_signal", "Signal MC statistics"),
        ("mu", "μ"),
        ("muon_id", "muon id"),
    ],
)
def test_parameters_and_channels_get_words_for_names(name, title):
    names = Names(["2016", "2016_APV"], {"jes": "Jet energy scale", "SR1l": "One lepton", "TT": "top pairs"})
    assert names.parameter(name) == title
    assert names.channel("2016_APV_two_leptons") == "two leptons, 2016 APV"


@pytest.mark.slow
def test_no_figure_shows_the_raw_name_of_a_channel_or_a_parameter():
    texts = set()
    for drawing in drawings(*make_case("eras")):
        texts.update(text.get_text() for text in drawing.figure.findobj(Text))
    assert {"top pairs factor", "DY normalisation", "8 bins, mu, 17"} <= texts
    assert [text for text in texts if "_" in text] == ["bb_mass"]  # a feature without a label


def test_the_mc_statistics_have_their_place_among_the_impacts():
    rows = [Impact(name, 0.5, 0.25, True, size, -size, size, -size) for name, size in (("a", 0.3), ("b", 0.1))]
    result = replace(RESULTS.impacts, parameters=rows, bin_factors=replace(RESULTS.impacts.bin_factors, mc_impact=0.2))
    pulls, impacts = fit.impacts(result, STYLE).axes
    assert [label.get_text() for label in pulls.get_yticklabels()] == ["a", "MC statistics of all bins", "b"]
    assert pulls.containers[0][0].get_ydata().tolist() == [0, 2]
    assert [bar.get_width() for bar in impacts.containers[0]] == [0.3, 0.2, 0.1]


def test_a_region_is_drawn_in_order_of_purity_with_the_numbers_of_its_bins():
    (ordered,) = RESULTS.totals.ordered.values()
    signal, *backgrounds = RESULTS.histograms.channels["inclusive"].yields
    assert ordered.numbers == np.argsort(signal / np.sum(backgrounds, axis=0)).tolist() != sorted(ordered.numbers)
    assert ordered.bins.before.yields["VH"] == pytest.approx(np.take(signal, ordered.numbers))
    assert ordered.bins.data == [RESULTS.histograms.channels["inclusive"].data[number] for number in ordered.numbers]
    few = replace(ordered, bins=ordered.bins.part(slice(0, 3)), numbers=[7, 0, 4])
    figure = stacks.ordered_bins(few, style_of(make_config()))
    assert [label.get_text() for label in figure.axes[-1].get_xticklabels()] == ["7", "0", "4"]
