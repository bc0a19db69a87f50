"""Long work says how far it is and how long it will take."""

import re

import pytest

from analysis import inference
from analysis.support import progress
from analysis.support.progress import Display, Progress, shown_on, with_progress
from tests.inference.models import search_workspace


class Clock:
    seconds = 0.0

    def monotonic(self):
        return self.seconds


@pytest.fixture
def clock(monkeypatch):
    clock = Clock()
    monkeypatch.setattr(progress, "time", clock)
    return clock


def test_work_is_silent_for_ten_seconds_and_then_says_the_time_left(clock, capsys):
    report = Progress()
    for clock.seconds, fraction in (9, 0.2), (10, 0.25), (11, 0.3), (600, 0.5), (3600, 0.25), (9000, 1.0):
        report(fraction, "of the scan")
    assert capsys.readouterr().err.splitlines() == [
        "25% of the scan, about 30 s left",
        "50% of the scan, about 10 min left",
        "25% of the scan, about 3.0 h left",
    ]


def test_a_day_of_work_does_not_fill_a_log(clock):
    lines = []
    with shown_on(Display(lines.append)):
        for _ in with_progress(range(8_640), "of the files"):
            clock.seconds += 10
    assert 20 < len(lines) < 100


@pytest.mark.parametrize(
    "result, subject",
    [
        (inference.best_fit, "the scan"),
        (inference.pulls_and_impacts, "the impacts"),
        (inference.uncertainty_breakdown, "the breakdown"),
        (inference.upper_limit, "the asymptotic limits"),
        (lambda workspace: inference.cls(workspace, calculator="toys", toys=500), "the fits of 1,000 toys"),
    ],
)
def test_results_show_their_progress(result, subject):
    lines = []
    with shown_on(Display(lines.append, seconds=0)):
        result(search_workspace(5, 2, mu=1.0))
    matches = [re.fullmatch(rf"(\d+)% of {subject}, about \d+ s left", line) for line in lines]
    percentages = [int(match[1]) for match in matches if match]
    assert len(percentages) > 1
    assert percentages == sorted(percentages)
