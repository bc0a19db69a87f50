"""A signal in the data can be read from all blind outputs together with at most 2% of the sensitivity."""

import subprocess
import sys
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
import yaml

from tests.blinding import audit, toy
from tests.tasks.law_runner import Law

TAGS = {"search": "tags == 2", "check": "tags == 1", "control": "tags == 0"}
ISOLATION = "(iso < 0.15) == isolated"
WINDOW = {"variable": "mass", "edges": [100, 110, 120, 123, 127, 130, 145, 160, 163, 167, 170, 185, 200]}
DATA = "data_*.parquet"
COMMON = {
    "processes": {"S": {"signal": True}, "Top": {"floating": True}, "Fakes": {"norm_uncertainty": 0.3}},
    "selection": {"define": {"isolated": True}, "cuts": {"met": "met > 40", "iso": ISOLATION}, "channels": TAGS},
    "classifier": {"scores": ["score_low"]},
    "binning": {"method": "transfod", "k": 12},
    "regions": {
        "check": {"validation": True},
        "control": {"control": True, "variable": "met", "edges": [50, 80, 120, 1000]},
    },
    "plots": {"variables": {"mass": {"range": [100, 200], "bins": 10}, "phi": {"range": [0, 1], "bins": 3}}},
    "scan": {"k": [12], "methods": ["transfod"], "splits": 2},
    "bias_test": {"k": [12], "splits": 2},
}
BACKGROUNDS = {
    "Top": {"files": "top.parquet", "weight": "weight"},
    "Fakes": {
        "files": DATA,
        "from_data": True,
        "selection_options": {"isolated": False},
        "weight": toy.FAKE_FACTOR,
        "subtract": "Top",
    },
    "data": {"files": DATA, "data": True},
}
LOW, HIGH = ({"files": f"{name}.parquet", "process": "S", "weight": "weight"} for name in toy.SIGNAL_MASSES)
# An interference: the peak's lower half is a dip.
DIP = "weight * (2 * (mass > 165) - 1)"


class Scenario(NamedTuple):
    """`signals` has each signal's weight and the label of its fit. `useful` are histograms that must show data."""

    changes: dict
    commands: list[str]
    signals: dict[str, tuple[str, str]]
    useful: set[str]
    frozen: bool = False


SCENARIOS = {
    "a background from data, and two binnings": Scenario(
        {"datasets": {"low": LOW} | BACKGROUNDS, "fit": {"expected_from": "control_fit"}},
        ["Report", "CheckInputs", "SelectEvents", "FitRegions", "CompareDistributions --method kmeans --k 30"],
        {"low": ("weight", "transfod")},
        {"transfod_k12 search", "search phi", "check phi", "control phi", "control mass", "cut met", "scores"},
    ),
    "overlapping regions, fixed bins, strengths and a dip": Scenario(
        {
            "processes": COMMON["processes"] | {"X": {"signal": True}},
            "strengths": ["S", "X"],
            "datasets": {"low": LOW, "high": HIGH | {"process": "X", "weight": DIP}} | BACKGROUNDS,
            # The collisions of the region `loose` are also those of the estimate in all other regions.
            "selection": {
                "define": {"isolated": True},
                "cuts": {"met": "met > 40"},
                "channels": {name: f"{tags} and ({ISOLATION})" for name, tags in TAGS.items()}
                | {"loose": "iso >= 0.15 and isolated"},
            },
            "regions": COMMON["regions"] | {"search": WINDOW, "loose": {"validation": True}},
        },
        ["CompareDistributions", "FitStrengths"],
        {"low": ("weight", "transfod"), "high": (DIP, "transfod")},
        {"transfod_k12 search", "search phi", "check phi", "control phi", "control mass"},
    ),
    "frozen hypotheses": Scenario(
        {
            "datasets": {"low": LOW, "high": HIGH} | BACKGROUNDS,
            "classifier": {"scores": ["score_low", "score_high"]},
            "hypotheses": {"points": {name: {"datasets": name, "scores": f"score_{name}"} for name in ("low", "high")}},
        },
        ["Report", "CompareDistributions --hypothesis high"],
        {"low": ("weight", "low_"), "high": ("weight", "high_")},
        {"check phi", "control phi"},
        frozen=True,
    ),
}


def clusterbin(law, *arguments):
    command = [sys.executable, "-c", "from tasks.cli import main; main()", *arguments]
    return subprocess.run(
        command, cwd=law.folder, env=law.environment, capture_output=True, text=True, check=True
    ).stdout


def run_blind(law, scenario, collisions):
    """Returns all results, and all that the terminal has said."""
    toy.write_data(law.folder, collisions)
    first, *others = (command.split() for command in scenario.commands)
    log = law.run(*first, "--tag", "audited", "--workers", 1)
    for command in others:
        log += law.run(*command, "--workers", 1)
    log += clusterbin(law, "runs")
    return audit.results(law.output), audit.lines(log)


class Findings(NamedTuple):
    histograms: list[audit.Counts]
    shares: dict[str, float]
    changed_files: list[str]
    changed_lines: set[str]
    diff: set[str]


@pytest.fixture(scope="module", params=SCENARIOS)
def scenario(request):
    return SCENARIOS[request.param]


@pytest.fixture(scope="module")
def findings(scenario, tmp_path_factory):
    law, rng = Law(tmp_path_factory.mktemp("audit")), np.random.default_rng(1)
    config, collisions = COMMON | scenario.changes, toy.collisions(rng)
    toy.write_simulation(law.folder, rng)
    law.write(yaml.safe_dump(config, sort_keys=False))
    frozen_log = ""
    if scenario.frozen:
        toy.write_data(law.folder, collisions)
        frozen_log = law.run("Freeze", "--workers", 1)
        law.write(yaml.safe_dump(config | {"frozen": "frozen"}, sort_keys=False))
    files, said = run_blind(law, scenario, collisions)
    histograms = audit.declared_counts(config, law.output, collisions)

    # The truth is drawn anew, and so much of it that its own fluctuations seem to tell under 0.1% of the sensitivity.
    background = pd.concat([toy.draw("top", 200_000, rng), toy.draw("fakes", 200_000, rng)], ignore_index=True)
    shares = {}
    for name, (weight, fit_label) in scenario.signals.items():
        signal = toy.draw(name, 200_000, rng).eval(f"weight = {weight}")
        shares[name] = audit.readable_share(histograms, fit_label, signal, background)

    # A collision that fails the isolation is part of the prediction, so it stays.
    signal = pd.concat([toy.draw(name, 500, rng) for name in scenario.signals], ignore_index=True)
    with_signal, n_added = audit.with_disguised_signal(histograms, collisions, signal, collisions.iso >= 0.15)
    assert n_added > len(signal) / 2
    new_files, new_said = run_blind(law, scenario, with_signal)
    ids = [path.stem for path in law.output.glob("runs/*.json") if '"audited"' in path.read_text()]
    diff = audit.lines(clusterbin(law, "diff", *ids))
    return Findings(
        histograms, shares, audit.new_content(files, new_files), new_said - said - audit.lines(frozen_log), diff
    )


@pytest.mark.slow
def test_all_counts_together_tell_at_most_two_percent(findings):
    print("The share of the sensitivity that could be read:", findings.shares)
    assert max(findings.shares.values()) <= 0.02, findings.shares


@pytest.mark.slow
def test_no_other_number_depends_on_the_signal(findings):
    assert findings.changed_files == []
    assert findings.changed_lines == set()


@pytest.mark.slow
def test_diff_names_the_files_of_collisions_and_nothing_else(findings):
    rows = {line for line in findings.diff if any(letter.isdigit() for letter in line)}
    assert rows == {"2 differences", *(f"input files {name} 2 files, # 2 files, #" for name in ("data", "Fakes"))}


@pytest.mark.slow
def test_plots_that_tell_little_show_their_data(scenario, findings):
    assert scenario.useful <= {histogram.origin for histogram in audit.showing_data(findings.histograms)}


def test_the_audit_sees_a_peak_that_only_a_difference_gives_away():
    rng = np.random.default_rng(0)
    signal, background = toy.draw("low", 20_000, rng), toy.draw("top", 20_000, rng)
    edges = [100, 115, 135, 200]
    sidebands = audit.Counts(lambda events: audit.clipped_bins(events.mass, edges), [0, None, 0], "plot", "mass")
    total = audit.Counts(lambda events: np.zeros(len(events), int), [0], "plot", "phi")
    in_window = background.weight[background.mass.between(115, 135)].sum()
    assert audit.information([sidebands], signal, background) == pytest.approx(0, abs=1e-6)
    assert audit.information([total], signal, background) == pytest.approx(300**2 / 30_000)
    assert audit.information([sidebands, total], signal, background) == pytest.approx(300**2 / in_window)
