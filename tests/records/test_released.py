"""The files in `released` were written by release 0.1.0 for a small demo, with its predictions for some scores."""

import json
from pathlib import Path

import numpy as np
import pytest

from analysis.errors import AnalysisError
from analysis.inference import upper_limit
from analysis.records import bins, calorimeter, classifier, fit, scan, selection, yields

RELEASED = Path(__file__).with_name("released")
RECORDS = {
    "cutflow": selection.CutflowRecord,
    "training": classifier.TrainingRecord,
    "performance": classifier.PerformanceRecord,
    "comparison": classifier.ComparisonRecord,
    "histograms": yields.BinnedYields,
    "limit": fit.LimitRecord,
    "significance": fit.SignificanceRecord,
    "best_fit": fit.BestFitRecord,
    "impacts": fit.ImpactsRecord,
    "postfit": fit.PostfitRecord,
    "goodness_of_fit": fit.GoodnessOfFitRecord,
    "bias": scan.BiasRecord,
    "scan": scan.ScanRecord,
    "pileup": calorimeter.PileupRecord,
}


def like(new, old):
    """`new`, without the keys that `old` lacks."""
    if isinstance(old, dict):
        return {key: like(new[key], each) for key, each in old.items()}
    return [like(*pair) for pair in zip(new, old, strict=True)] if isinstance(old, list) else new


@pytest.mark.parametrize("name", RECORDS)
def test_a_released_result_opens_whole_and_saves_again(name, tmp_path):
    old = json.loads((RELEASED / f"{name}.json").read_text())
    record = RECORDS[name].load(RELEASED / f"{name}.json")
    record.save(tmp_path / "again.json")
    again = json.loads((tmp_path / "again.json").read_text())
    assert like(again, old) == old | {"format_version": again["format_version"]}
    assert again["libraries"]["numpy"] == np.__version__
    assert RECORDS[name].load(tmp_path / "again.json") == record


@pytest.mark.parametrize("method", ["kmeans", "maxscore", "transfod", "fisher"])
def test_released_bins_predict_as_they_did(method):
    (found,) = bins.FittedBins.load(RELEASED / f"bins_{method}.json").by_channel().values()
    with np.load(RELEASED / "predictions.npz") as old:
        assert len(set(old[method])) > 2
        np.testing.assert_array_equal(found.predict(old["scores"]), old[method])


def test_a_released_workspace_gives_its_limit():
    limit = upper_limit(json.loads((RELEASED / "workspace.json").read_text()), calculator="asymptotic")
    assert limit.expected == pytest.approx(fit.LimitRecord.load(RELEASED / "limit.json").expected, rel=1e-4)


@pytest.mark.parametrize(
    ("changes", "words"),
    [({"format_version": 99}, "update clusterbin"), ({"format_version": None}, "format"), ({"k": "six"}, "k: ")],
)
def test_a_file_that_cannot_be_read_is_named(tmp_path, changes, words):
    (path := tmp_path / "limit.json").write_text(
        json.dumps(json.loads((RELEASED / "limit.json").read_text()) | changes)
    )
    with pytest.raises(AnalysisError, match=f"{path}: .*{words}"):
        fit.LimitRecord.load(path)
