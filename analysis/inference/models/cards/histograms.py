"""The histograms that a datacard names, from whichever kind of file holds them."""

import numpy as np

from analysis.errors import AnalysisError, suggestion
from analysis.inference.models.cards.csv_shapes import CsvShapes
from analysis.inference.models.cards.shape_files import Place
from analysis.inference.models.cards.th1_files import Bins, TH1File

MAX_OPEN_FILES = 100
MAX_CONTENT = 1e30  # of a bin; sums and squares of such numbers are still floats


class OpenFiles:
    """The shape files of a card. Each stays open for the next histogram, until `close` is called."""

    def __init__(self) -> None:
        self._files: dict[str, TH1File | CsvShapes] = {}

    def close(self) -> None:
        for file in self._files.values():
            file.close()
        self._files.clear()

    def find(self, place: Place, with_variances: bool = False) -> Bins | None:
        """Return the histogram at a place, or None if its file has none of that name."""
        try:
            bins = self._open(place.file).get(place.name, with_variances)
        except AnalysisError as error:
            raise place.line.mistake(str(error)) from error
        if bins and not np.abs(bins.values).max() < MAX_CONTENT:
            raise place.line.mistake(f"{place.name} in {place.file} has a bin that is not a finite number")
        return bins

    def read(self, place: Place, with_variances: bool = False) -> Bins:
        """Return the histogram at a place, or raise if there is none."""
        bins = self.find(place, with_variances)
        if bins is None:
            raise place.line.mistake(self.lack_of(place))
        return bins

    def lack_of(self, place: Place) -> str:
        """Return the words that say that a histogram is missing."""
        hint = suggestion(place.name.rpartition("/")[2], self._open(place.file).names_beside(place.name))
        return f"{place.file} has no histogram {place.name!r}{hint}"

    def _open(self, path: str) -> TH1File | CsvShapes:
        if path not in self._files:
            if len(self._files) >= MAX_OPEN_FILES:
                self.close()
            self._files[path] = CsvShapes(path) if path.endswith(".csv") else TH1File(path)
        return self._files[path]
