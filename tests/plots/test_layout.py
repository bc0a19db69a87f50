"""No text of any figure leaves the page or runs into another, however awkward the analysis."""

import itertools

import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.text import Text

from analysis.plots.style import styled
from tests.report.results import CASES, drawings, make_case

NAMED_ROWS = ("limit", "impacts", "control pulls", "importance", "breakdown", "correlations")


@styled
def drawn_texts(figure, monkeypatch):
    """With the box of each. A figure also holds texts that it does not draw, such as ticks beyond the range."""
    drawn, draw = [], Text.draw
    canvas = FigureCanvasAgg(figure)
    if engine := figure.get_layout_engine():
        engine.execute(figure)
    figure.set_layout_engine(None)
    with monkeypatch.context() as patch:
        patch.setattr(Text, "draw", lambda text, renderer: drawn.append(text) or draw(text, renderer))
        canvas.draw()
    return [(text, text.get_window_extent()) for text in drawn if text.get_visible() and text.get_text()]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("case", [pytest.param(c, marks=[pytest.mark.slow] * (c != "usual")) for c in CASES])
def test_texts_fit(case, monkeypatch):
    problems = []
    for drawing in drawings(*make_case(case)):
        texts, page = drawn_texts(drawing.figure, monkeypatch), drawing.figure.bbox.padded(1)
        assert len(texts) > 3
        problems += [(drawing.name, text) for text, box in texts if page.count_contains(box.corners()) < 4]
        # The box of a slanted text is far larger than the text.
        straight = [(text, box.padded(-1.5)) for text, box in texts if text.get_rotation() % 90 == 0]
        pairs = itertools.combinations(straight, 2)
        problems += [(drawing.name, a, b) for (a, one), (b, other) in pairs if one.overlaps(other)]
        for axes in drawing.figure.axes:
            if axes.axison and axes.get_frame_on() and axes.get_label() != "<colorbar>":
                has_sibling = len(axes.get_shared_x_axes().get_siblings(axes)) > 1 or not axes.xaxis.get_visible()
                assert axes.get_xlabel() or has_sibling or drawing.name == "correlations", drawing.name
                assert axes.get_ylabel() or drawing.name in NAMED_ROWS, drawing.name
    assert not problems, "\n".join(map(str, problems))
