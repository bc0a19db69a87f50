"""From the measured factors on the bins of a `differential` to cross sections."""

import math
from dataclasses import fields

import numpy as np

from analysis.config import Analysis
from analysis.config.differential import Differential, TruthBin
from analysis.config.inputs import FB_PER_PB
from analysis.errors import AnalysisError
from analysis.inference import MeasuredParameter
from analysis.records.cross_sections import CrossSectionBin, CrossSectionsRecord, Spectrum
from analysis.records.fit import FitRecord
from analysis.records.measurement import MeasurementRecord
from analysis.records.selection import CutflowRecord
from analysis.records.yields import BinnedYields


def cross_sections(
    config: Analysis, cutflow: CutflowRecord, histograms: BinnedYields, measurement: MeasurementRecord
) -> CrossSectionsRecord:
    """Return the cross section in each truth bin beside its prediction, with the response and the correlations.

    Args:
        config: The processes, the datasets and the luminosities.
        cutflow: Has the simulation's yields before any cut.
        histograms: Its yields in the bins of the fit.
        measurement: The fitted factors.
    """
    events_per_pb = FB_PER_PB * _luminosity(config)
    spectra = {}
    parameters = []
    for name, process in config.processes.items():
        differential = process.differential
        if not differential:
            continue
        truth_bins = differential.bins_of(name)
        predictions = differential.prediction or _predictions(config, name, differential, cutflow, events_per_pb)
        bins = []
        for truth_bin, prediction in zip(truth_bins, predictions, strict=True):
            bins.append(_measured_bin(truth_bin, prediction, measurement.parameters[truth_bin.parameter]))
            parameters.append(truth_bin.parameter)
        response = _response(bins, histograms, events_per_pb)
        spectra[name] = Spectrum(differential.label or differential.variable, bins, response)

    places = [list(measurement.parameters).index(parameter) for parameter in parameters]
    correlation = np.array(measurement.correlation)[np.ix_(places, places)].tolist()
    of_fit = {field.name: getattr(measurement, field.name) for field in fields(FitRecord)}
    return CrossSectionsRecord(**of_fit, spectra=spectra, correlation=correlation)


def _luminosity(config: Analysis) -> float:
    """Return the luminosity of all eras together, in 1/fb."""
    total = 0.0
    for era in config.all_eras.values():
        if not era.luminosity:
            raise AnalysisError(f"{config.path}: a cross section needs the 'luminosity' in 1/fb, of every era")
        total += era.luminosity
    return total


def _predictions(
    config: Analysis, process: str, differential: Differential, cutflow: CutflowRecord, events_per_pb: float
) -> list[float]:
    """Return the cross section of each bin, from the generator's weights before any cut. Eras count by luminosity."""
    where = config.where("processes", process, "differential")
    predictions = []
    for truth_bin in differential.bins_of(process):
        generated = 0.0
        for name, summary in cutflow.sources.items():
            if truth_bin.process not in summary.generated or not config.all_datasets[name].is_nominal:
                continue
            if summary.is_skimmed:
                raise AnalysisError(
                    f"{where}: the files of {name!r} lack some of the generated events, so they cannot tell a bin's "
                    "cross section; use files without a skim, or list the cross sections in pb as 'prediction'"
                )
            generated += summary.generated[truth_bin.process]
        if generated <= 0:
            raise AnalysisError(f"{where}: the weights of {truth_bin.process!r} add up to {generated:g}; join two bins")
        predictions.append(generated / events_per_pb)
    return predictions


def _measured_bin(truth_bin: TruthBin, prediction: float, factor: MeasuredParameter) -> CrossSectionBin:
    def in_pb(pieces: list[list[float]]) -> list[float]:
        return [prediction * pieces[0][0], prediction * pieces[-1][1]]

    return CrossSectionBin(
        process=truth_bin.process,
        parameter=truth_bin.parameter,
        low=truth_bin.low if math.isfinite(truth_bin.low) else None,
        high=truth_bin.high if math.isfinite(truth_bin.high) else None,
        prediction=prediction,
        value=prediction * factor.value,
        interval_68=in_pb(factor.interval_68),
        interval_95=in_pb(factor.interval_95),
    )


def _response(
    bins: list[CrossSectionBin], histograms: BinnedYields, events_per_pb: float
) -> dict[str, list[list[float]]]:
    """Return for each fitted channel the share of each truth bin's events that each of its bins selects."""
    rows = [histograms.processes.index(truth_bin.process) for truth_bin in bins]
    produced = events_per_pb * np.array([truth_bin.prediction for truth_bin in bins])
    response = {}
    for name, channel in histograms.channels.items():
        if channel.kind != "validation":
            selected = np.array(channel.yields)[rows]
            response[name] = (selected / produced[:, None]).tolist()
    return response
