"""Differential cross sections."""

from dataclasses import dataclass

from analysis.records.fit import FitRecord


@dataclass(frozen=True)
class CrossSectionBin:
    """One bin of a generator-level variable. All cross sections are in pb, and of the whole bin.

    Attributes:
        process: The process that its events are.
        parameter: The factor on that process, as measurement.json has it.
        low: Its lower edge; None if it has none.
        high: Its upper edge; None if it has none.
        prediction: From the simulation.
        value: As measured, with all other bins free.
        interval_68: The lower and the upper end of its 68% interval.
        interval_95: Those of its 95% interval.
    """

    process: str
    parameter: str
    low: float | None
    high: float | None
    prediction: float
    value: float
    interval_68: list[float]
    interval_95: list[float]


@dataclass(frozen=True)
class Spectrum:
    """The cross section of one process in bins.

    Attributes:
        label: The title of the variable.
        bins: In rising order.
        response: For each fitted channel, a row for each of these bins: the probability that one of its events is
            selected into each bin of the channel. All its rows together add up to the bin's efficiency.
    """

    label: str
    bins: list[CrossSectionBin]
    response: dict[str, list[list[float]]]


@dataclass(frozen=True, kw_only=True)
class CrossSectionsRecord(FitRecord):
    """cross_sections.json. While blind, it is the fit to Asimov data of the prediction.

    Attributes:
        spectra: One for each process with a `differential`.
        correlation: The correlation matrix of their bins, one spectrum after the other.
    """

    spectra: dict[str, Spectrum]
    correlation: list[list[float]]

    @property
    def bins(self) -> list[CrossSectionBin]:
        """The bins of all spectra, in the order of the `correlation`."""
        bins = []
        for spectrum in self.spectra.values():
            bins += spectrum.bins
        return bins
