import re
from pathlib import Path

import numpy as np
import pytest

from analysis.classifiers import load_model, make_scorer, train
from analysis.config.classifier import Custom
from analysis.errors import AnalysisError
from tests.classifiers.samples import true_probabilities

MANUAL = (Path(__file__).parents[2] / "docs/classifiers.md").read_text()
EXAMPLE = next(block for block in re.findall(r"```python\n(.*?)```", MANUAL, re.DOTALL) if "class NaiveBayes" in block)


def settings(folder, old="", new="", **options):
    assert old in EXAMPLE
    (folder / "mine.py").write_text(EXAMPLE.replace(old, new))
    return Custom(kind=f"{folder}/mine.py:NaiveBayes", folds=2, options=options)


def test_the_manuals_example_learns_the_true_probabilities(tmp_path, events):
    custom = settings(tmp_path, min_width=0.01)
    for fold in range(2):
        train(custom, events, fold).save(tmp_path / f"{fold}.npz")
    scorer = make_scorer(custom, [load_model(tmp_path / f"{fold}.npz", custom) for fold in range(2)])
    assert scorer.classes == events.processes
    assert np.abs(scorer.score(events.features, events.event_id) - true_probabilities(events, "dnn")).mean() < 0.02
    with pytest.raises(AnalysisError, match=r"trained by .*mine\.py:NaiveBayes"):
        load_model(tmp_path / "0.npz")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("def predict", "def predict_proba", "needs the method predict"),
        ("min_width=1e-3", "min_width", "classifier.options.*min_width"),
        ("np.array(means)", "self", "'means' is no array of numbers"),
        ('return {"means"', 'return self, {"means"', "arrays by name, not tuple"),
        ("axis=1)", "axis=0)", "sum to one"),
        ("axis=1)", "axis=1)[:, 0]", "one column a process"),
        ("sample.features, axis=0", "sample.feature, axis=0", r"mine\.py, line \d+ .*AttributeError"),
    ],
)
def test_a_mistake_gets_one_message(tmp_path, events, old, new, message):
    with pytest.raises(AnalysisError, match=message):
        train(settings(tmp_path, old, new), events, 0).predict(events.features)


def test_ctrl_c_ends_a_training_whose_code_catches_it(tmp_path, events):
    """As scikit-learn's MLPClassifier does."""
    catching = """import contextlib, signal
        with contextlib.suppress(KeyboardInterrupt):
            signal.raise_signal(signal.SIGINT)
        means, widths ="""
    with pytest.raises(KeyboardInterrupt):
        train(settings(tmp_path, "means, widths =", catching), events, 0)
