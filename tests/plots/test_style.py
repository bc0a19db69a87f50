import subprocess
import sys

import matplotlib as mpl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from analysis.config import load_config
from analysis.config.plots import Plots
from analysis.config.statistics import Process
from analysis.errors import AnalysisError
from analysis.plots.stacks import bin_stack
from analysis.plots.style import COLORS, MAX_LABEL, Style, log_ticks, new_figure, render, shorten, style_of, styled
from analysis.records.yields import ChannelYields
from tests.report.results import make_config
from tests.tasks.law_runner import ROOT


@styled
def figure_with(text, style=None):
    figure = new_figure(4, 3)
    axes = figure.subplots()
    axes.set(xlabel=text, yscale="log", ylim=(0.01, 1000))
    log_ticks(axes.yaxis)
    (style or Style()).stamp(axes)
    return figure


def test_files_are_reproducible_whatever_the_users_settings():
    before = dict(mpl.rcParams)
    plain = render(figure_with("x"))
    assert dict(mpl.rcParams) == before
    with mpl.rc_context({"text.usetex": True, "savefig.dpi": 20, "axes.facecolor": "black"}):
        assert render(figure_with("x")) == plain
    assert plain["png"].startswith(b"\x89PNG")
    assert plain["pdf"].startswith(b"%PDF")
    assert b"CreationDate" not in plain["pdf"]


def test_dollars_are_not_mathtext():
    """As mathtext, this one is a syntax error."""
    figure = figure_with(r"$x_$ \nosuchcommand")
    render(figure)
    assert figure.axes[0].get_xlabel() == r"$x_$ \nosuchcommand"


def test_tex_on_request_is_for_labels_alone():
    processes = {"S": {"signal": True, "label": r"$t\bar{t}H$"}, r"$x_$ \nosuch": {}}
    config = make_config(list(processes), plots={"tex": True})
    style = style_of(config.model_copy(update={"processes": {k: Process(**each) for k, each in processes.items()}}))
    figure = bin_stack(ChannelYields([[1], [9]], [[1], [1]], None, [[1]]), style)
    render(figure)
    assert {text.get_text(): text.get_parse_math() for text in figure.legends[0].get_texts()}[r"$t\bar{t}H$"]
    with pytest.raises(AnalysisError, match=r"plots\.labels\.m.*cannot read this TeX"):
        style_of(make_config(plots={"tex": True, "labels": {"m": r"$\nosuch$"}}))


@pytest.mark.parametrize(
    ("data", "invented", "words"),
    [(True, False, "Draft"), (False, False, "Simulation Draft"), (True, True, "Simulation Draft")],
)
def test_a_figure_without_data_says_simulation(data, invented, words):
    axes = new_figure().subplots()
    Style(plots=Plots(status="Draft"), invented=invented).stamp(axes, data=data)
    assert [text.get_text() for text in axes.texts] == [words]


def test_log_axis_labels():
    figure = figure_with("x")
    render(figure)
    labels = {label.get_position()[1]: label.get_text() for label in figure.axes[0].get_yticklabels()}
    assert [labels[value] for value in (0.01, 1, 10, 1000)] == ["10⁻²", "1", "10", "10³"]


@pytest.mark.parametrize(
    ("style", "left", "right"),
    [
        (Style(), "", ""),
        (Style({}, Plots(experiment="CMS", energy=13.6), {"a": 26.7, "b": 8}), "CMS", "34.7 fb⁻¹, 13.6 TeV"),
        (Style(luminosities={"a": 26.7, "b": 8}).in_era("b"), "", "8 fb⁻¹"),
        (Style(luminosities={"a": 26.7, "b": None}), "", ""),
    ],
)
def test_header(style, left, right):
    axes = figure_with("x", style).axes[0]
    assert (axes.get_title("left"), axes.get_title("right")) == (left, right)


@pytest.mark.parametrize("count", [23, 60])
def test_many_processes_and_foreign_classes_have_distinct_colours(count):
    processes = {
        "s": Process(signal=True),
        **{f"b{i}": Process() for i in range(count)},
        "own": Process(color=COLORS[0]),
    }
    style = Style(processes)
    assert style.colors["own"] == COLORS[0]
    assert len({*style.colors.values(), *style.class_colors(["signal", "background"])}) == count + 4
    assert style.class_colors(["b3", "s"]) == [style.colors["b3"], style.colors["s"]]


@given(st.text())
def test_labels_are_one_short_line(text):
    assert len(shorten(text)) <= MAX_LABEL
    assert len(shorten(text).splitlines()) <= 1


def test_importing_the_tasks_loads_no_heavy_library():
    code = "import sys, tasks; assert not {'numpy', 'matplotlib', 'jinja2'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True, cwd=__file__.rpartition("tests")[0])


@pytest.mark.parametrize(("example", "label"), [("vh", "pT(V) [GeV]"), ("ttbar", "v_pt")])
def test_a_selection_that_builds_on_vh_bb_has_its_labels(example, label):
    assert style_of(load_config(ROOT / "analysis/demo/examples" / example / "analysis.yaml")).title("v_pt") == label


def test_one_regions_label_does_not_rename_a_variable_that_has_its_own():
    regions = {"inclusive": {"variable": "v_mass", "edges": [0, 1], "label": "mT(W)"}}
    assert style_of(make_config(regions=regions)).title("v_mass") == style_of(make_config()).title("v_mass")
