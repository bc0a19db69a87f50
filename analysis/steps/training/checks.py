"""Checks of the trained classifier."""

from collections.abc import Sequence

import pyarrow as pa

from analysis.classifiers import Model
from analysis.classifiers.checks import check_folds
from analysis.config import Analysis
from analysis.records.checks import ClassifierChecksRecord
from analysis.steps.training.train import training_set


def check_classifier(config: Analysis, sample: pa.Table, models: Sequence[Model]) -> ClassifierChecksRecord:
    """Return the training scores against the test scores, the agreement of the folds, and each feature's importance.

    Args:
        config: Says which processes are signals.
        sample: The events that trained the models.
        models: One for each fold.
    """
    events = training_set(config, sample, models[0].feature_names, luminosity=1.0)
    checks = check_folds(models, events)
    return ClassifierChecksRecord(**vars(checks))
