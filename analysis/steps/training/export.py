"""The trained analysis for other programs."""

from collections.abc import Sequence

from analysis.classifiers import Model
from analysis.classifiers.hypothesis_scores import ScoreView
from analysis.config import Analysis
from analysis.export.analysis_model import to_onnx
from analysis.records.bins import FittedBins
from analysis.records.selection import CutflowRecord


def export_model(
    config: Analysis,
    models: Sequence[Model],
    bins: FittedBins,
    cutflow: CutflowRecord,
    hypothesis: str,
    only_floats: bool,
) -> bytes:
    """Return the content of the ONNX file.

    Args:
        config: The sections `classifier` and `hypotheses`.
        models: One for each fold; none for a classifier that is not trained here.
        bins: The bins of each channel. Events of one without learned bins get the bin -1.
        cutflow: Says how the events are numbered.
        hypothesis: The one that the bins are for, if there are several.
        only_floats: Whether all inputs and outputs are to be floats.
    """
    by_channel = {name: channel.bins for name, channel in bins.channels.items()}
    view = None
    if models:
        view = ScoreView.of(config, hypothesis, models[0].classes)
    onnx_model = to_onnx(models, by_channel, bins.classes, cutflow.numbering, view, only_floats)
    return onnx_model.SerializeToString()
