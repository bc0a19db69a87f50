import pytest

from analysis.classifiers import evaluate, fold_of, train
from analysis.config.classifier import DNN
from benchmarks.network_training import pythia_events


@pytest.mark.slow
def test_the_network_beats_the_first_releases_on_pythia(shared_data):
    events = pythia_events()
    test = events.take(fold_of(events.event_id, 5) == 0)
    scores = train(DNN(), events, 0).predict(test.features)
    assert evaluate(scores, test.process, test.weight, [0], [0], 8).signal_auc > 0.935  # 0.1.0 had 0.922
