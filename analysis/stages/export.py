"""The trained analysis for other programs."""

from collections.abc import Sequence

from analysis.classifiers import Model
from analysis.export.analysis_model import to_onnx
from analysis.records.bins import FittedBins
from analysis.records.selection import CutflowRecord


def export_model(models: Sequence[Model], bins: FittedBins, cutflow: CutflowRecord) -> bytes:
    """The ONNX file.

    Args:
        models: One for each fold; none for a classifier that is not trained here.
        bins: The bins of each channel, of which the learned ones are exported.
        cutflow: Says how the events are numbered.
    """
    by_channel = {name: channel.bins for name, channel in bins.channels.items() if channel.bins}
    return to_onnx(models, by_channel, bins.classes, cutflow.numbering).SerializeToString()
