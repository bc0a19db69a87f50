"""While blind, collisions in the blinded bins leave no trace in any result or on the terminal."""

import re

import pandas as pd
import pytest

from tests.tasks.law_runner import Law
from tests.tasks.studies import own_scores, write_scores


def blind_results(folder, n_signal, task):
    folder.mkdir()
    simulation = write_scores(folder / "scores.parquet")
    background = simulation[simulation.process != "S"].iloc[::2]
    signal = simulation.nlargest(40, "s")
    # As many entries in both files: the signal-like collisions pass the cut or fail it.
    data = pd.concat([background.assign(passes=1), signal.assign(passes=[1] * n_signal + [0] * (40 - n_signal))])
    data[[*"sab", "flavour", "passes"]].to_parquet(folder / "data.parquet", index=False)
    datasets = {
        "all": {"files": "scores.parquet", "process_column": "process", "weight": "weight"},
        "data": {"data": True, "files": "data.parquet", "cut": "passes == 1"},
    }
    law = Law(folder)
    selection = {"channels": {"even": "flavour == 0", "odd": "flavour == 1"}}
    law.write(own_scores(datasets=datasets, selection=selection, scan={"k": 10, "methods": "maxscore", "splits": 2}))
    log = law.run(task, "--workers", 1)
    files = [path for path in law.output.glob("*/*/*") if path.parent.name != "chunks" and path.is_file()]
    results = [
        (path.name, path.read_bytes()) for path in files if path.suffix in (".json", ".png", ".csv", ".tex", ".txt")
    ]
    shown = [line for line in log.splitlines() if not re.search(rf"^done|%$|{folder}", line)]
    results = [(name, content.replace(bytes(folder), b"")) for name, content in results if name != "inputs.json"]
    return sorted(results), sorted(shown)


@pytest.mark.parametrize("task", ["EvaluateScores", pytest.param("Report", marks=pytest.mark.slow)])
def test_an_injected_signal_changes_nothing(tmp_path, task):
    without, with_signal = (blind_results(tmp_path / name, count, task) for name, count in (("a", 0), ("b", 40)))
    assert {"cutflow.json", "performance.json"} <= {name for name, _ in without[0]}
    assert [a[0] for a, b in zip(without[0], with_signal[0], strict=True) if a != b] == []
    assert without[1] == with_signal[1]
