"""How long does every result take, from small to large workspaces? And the impacts, against cabinetry's ranking?"""

import json
import logging
import time

import cabinetry

from analysis import inference
from benchmarks.timing import best_time, data_folder, print_table
from tests.inference.models import search_workspace

RESULTS = {
    "`upper_limit`, default": lambda ws, names: inference.upper_limit(ws),
    "`upper_limit`, asymptotic": lambda ws, names: inference.upper_limit(ws, calculator="asymptotic"),
    "`discovery_significance`, asymptotic": lambda ws, names: inference.discovery_significance(ws, "asymptotic"),
    "`goodness_of_fit`, asymptotic": lambda ws, names: inference.goodness_of_fit(ws, calculator="asymptotic"),
    "`best_fit`": lambda ws, names: inference.best_fit(ws),
    "`fit_parameters`": lambda ws, names: inference.fit_parameters(ws),
    "`postfit_yields`": lambda ws, names: inference.postfit_yields(ws),
    "`pulls_and_impacts`": lambda ws, names: inference.pulls_and_impacts(ws),
    "`uncertainty_breakdown`": lambda ws, names: inference.uncertainty_breakdown(ws),
    "`injection_test`, 20 toys": lambda ws, names: inference.injection_test(ws, [1.0], 20),
    "`with_asimov_data`": lambda ws, names: inference.with_asimov_data(ws),
    "`scan_parameter`": lambda ws, names: inference.scan_parameter(ws, names[1]),
    "`scan_pair`, 11 x 11": lambda ws, names: inference.scan_pair(ws, *names, points=11),
}


def published(name):
    return json.loads((data_folder() / "public" / "workspaces" / f"{name}.json").read_text())


def seconds(function):
    first = best_time(function, 1)
    return min(first, best_time(function, 3)) if first < 0.2 else first


def against_cabinetry(name, workspace):
    ours, start = seconds(lambda: inference.pulls_and_impacts(workspace)), time.process_time()
    ranking = cabinetry.fit.ranking(*cabinetry.model_utils.model_and_data(workspace))
    theirs = time.process_time() - start
    return [name, len(ranking.labels), f"{ours * 1e3:.1f} ms", f"{theirs:.1f} s", f"{theirs / ours:,.0f}"]


def ranking():
    logging.disable(logging.WARNING)
    small = {
        "cabinetry's tutorial": published("cabinetry_tutorial_built"),
        "10 bins, 3 shapes": search_workspace(10, 3, mu=1.0),
    }
    rows = (against_cabinetry(*each) for each in small.items())
    print_table(["workspace", "parameters that it ranks", "our impacts", "cabinetry's ranking", "ratio"], rows)
    print()


def every_result():
    workspaces = {
        "25 bins, 9 parameters": search_workspace(25, mu=1.0),
        "ATLAS sbottom A": published("sbottom_A_1300_205_60"),
        "250 bins, 59 parameters": search_workspace(250, 50, mu=1.0, one_sided=True),
        "250 bins, 300 parameters": search_workspace(250, 291, mu=1.0, one_sided=True),
    }
    names = {key: list(inference.fit_parameters(ws).values) for key, ws in workspaces.items()}
    pairs = {key: [ws["measurements"][0]["config"]["poi"], names[key][-1]] for key, ws in workspaces.items()}
    rows = (
        [label, *(f"{1e3 * seconds(lambda: result(ws, pairs[key])):,.0f}" for key, ws in workspaces.items())]  # noqa: B023
        for label, result in RESULTS.items()
    )
    print_table(["CPU milliseconds", *workspaces], rows)


if __name__ == "__main__":
    ranking()
    every_result()
