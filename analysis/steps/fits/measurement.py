"""The measurement of the parameters of interest."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from analysis import inference
from analysis.errors import AnalysisError
from analysis.inference.models.edits import matching
from analysis.inference.models.spec import read_spec
from analysis.records.measurement import MeasurementRecord
from analysis.steps.fits.fit import FitInput


def measure(fitted: FitInput, names: Sequence[str], **toys: Any) -> MeasurementRecord:
    """Return the intervals, correlations and contours. While blind, the data are those of the prediction.

    Args:
        fitted: What is to be fitted.
        names: The parameters to measure; by default all parameters of interest that are not fixed.
        toys: The calculator and the settings of toys.
    """
    fitted = fitted.with_signal_if_blind()
    interest = read_spec(fitted.workspace).pois
    fixed = set()
    for pattern in fitted.fixed:
        fixed.update(matching(pattern, interest))
    free = [name for name in interest if name not in fixed]
    if not free:
        raise AnalysisError("every parameter of interest is fixed, which leaves nothing to measure")

    # The workspace's `poi` cannot be fixed, so a free one takes its place.
    workspace = replace(fitted, poi=free[0]).edited()
    measurement = inference.measure_parameters(workspace, names, **toys)
    return fitted.record(MeasurementRecord, measurement)
