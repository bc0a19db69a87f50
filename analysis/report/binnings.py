"""The study of binnings in words: how much better than the standard this one is, and whether it is biased."""

from dataclasses import dataclass, replace
from typing import Self

from scipy.special import stdtrit

from analysis.records.fit import LimitRecord
from analysis.records.scan import MEDIAN, TOLERATED_SPURIOUS_SIGNAL, Bias, BiasRecord, Point, ScanRecord, recommend
from analysis.records.yields import BinnedYields
from analysis.report.rounding import number
from analysis.support.text import counted

VERDICTS = {
    "unbiased": "The bias test finds no bias that matters",
    "biased": "The bins are biased, so do not publish this {}",
    "inconclusive": "The bias test is inconclusive",
}


@dataclass(frozen=True)
class BinningStudy:
    """`scan` is KScan's result, with the numbers of the bias test and of the limit where those have the same ones."""

    histograms: BinnedYields
    scan: ScanRecord
    quantity: str
    """What is compared: the "limit", or in a measurement the half width of the parameters' "interval"."""
    follows_data: bool
    """Whether the report's limit follows a fit to data, as none of the scan's does."""

    @classmethod
    def of(
        cls, limit: LimitRecord | None, histograms: BinnedYields, bias: BiasRecord | None, scan: ScanRecord | None
    ) -> Self | None:
        """Return the study, in which the bias test's numbers replace the scan's for the binnings that both have.

        It is None without a scan, and if all bins are fixed. A measurement of parameters has no `limit`.
        """
        if not (bias and scan and histograms.has_learned_bins):
            return None
        follows_data = histograms.from_control_fit or not histograms.blind
        tests = {(bias.method, test.k): test for test in bias.tests}
        points = {_choice(point): point for point in scan.points}
        tested = [choice for choice in points if choice in tests]

        for choice in tested:
            points[choice] = _with_verdict(points[choice], tests[choice])
        recommended = _choice(scan.recommended)
        if list(points.values()) != scan.points:
            recommended = _choice(recommend(list(points.values())))

        # Only after the ranking, which needs the same splits for all binnings.
        for choice in tested:
            points[choice] = replace(points[choice], held_out=tests[choice].test[MEDIAN])
        # The scan's limit is a quick one, which may differ in its calculator or its toys.
        if limit and not follows_data:
            asked = _choice(histograms)
            points[asked] = replace(points[asked], expected=list(limit.expected))

        standard = points[_choice(scan.standard)]
        scan = replace(scan, points=list(points.values()), standard=standard, recommended=points[recommended])
        return cls(histograms, scan, "limit" if limit else "interval", follows_data)

    @property
    def asked(self) -> Point:
        """The point of the binning that the report is about."""
        return next(point for point in self.scan.points if _choice(point) == _choice(self.histograms))

    @property
    def recommends(self) -> bool:
        """Whether to recommend a binning. It must pass the test, and a choice after unblinding would be biased."""
        return self.histograms.blind and self.scan.recommended.may_be_recommended

    @property
    def alternative(self) -> Point | None:
        """A better binning than the one asked for, if there is one to recommend."""
        if self.recommends and self.asked != self.scan.recommended:
            return self.scan.recommended
        return None

    def is_significant(self, point: Point) -> bool:
        """Return whether the sign of the gain is known at 95% confidence, from its spread over the splits."""
        student_quantile = stdtrit(self.scan.splits - 1, 0.95)
        return abs(point.gain) > point.gain_error * student_quantile

    def size(self, point: Point) -> str:
        """Return the point's expected limit or interval as text."""
        sign = "±" if self.quantity == "interval" else ""
        return sign + number(point.expected[MEDIAN])

    def gain(self, point: Point) -> str:
        """Return the words that complete "On held-out events the limit is ..." for this point."""
        if point == self.scan.standard:
            return "that of the standard binning"
        if not self.is_significant(point):
            return f"not significantly different from the standard binning's ({_size(point)})"
        return f"{_size(point)} than the standard binning's"

    def sentences(self) -> list[str]:
        """Return the sentences on the gain of the report's binning, on its bias, and on what to do next."""
        asked = self.asked
        return [
            f"On held-out events the {self.quantity} is {self.gain(asked)}{self._at_equal_k()}.",
            _verdict_sentences(asked, asked.bias_ratio, asked.bias_ratio_error, self.quantity),
            self._advice(),
        ]

    def _advice(self) -> str:
        best = self.scan.recommended
        if not self.histograms.blind:
            return (
                f"Before the fit to the data, the expected {self.quantity} is {self.size(self.asked)}. "
                f"Binnings are compared by such {self.quantity}s alone, "
                "and none is recommended now that the data are seen."
            )
        if not self.recommends:
            return self._why_none_is_recommended()

        advice = "The scan over methods and k recommends this binning."
        if self.alternative:
            expected = self.size(best)
            if self.follows_data:
                expected += f" before any fit to data, where this binning's is {self.size(self.asked)}"
            advice = (
                f"The scan recommends {describe(best)}: its expected {self.quantity} is {expected}, "
                f"and on held-out events its {self.quantity} is {self.gain(best)}."
            )
        if best.verdict == "unbiased":
            return advice
        return f"{advice} Before you rely on it, raise bias_test.splits and scan.splits until its verdict is clear."

    def _why_none_is_recommended(self) -> str:
        best = self.scan.recommended
        numbers = "" if best == self.asked else _spurious_sentence(best)
        if best.verdict == "biased":
            return (
                f"The scan recommends no binning: even its best, {describe(best)}, is biased.{numbers} "
                "Simulate more events, or scan smaller values of k."
            )
        return (
            f"The scan recommends no binning: even for its best, {describe(best)}, the bias test is inconclusive."
            f"{numbers} Raise bias_test.splits and scan.splits, or simulate more events."
        )

    def _at_equal_k(self) -> str:
        """Return a clause on the standard method with as many bins, since more bins alone may bring the same gain."""
        standard = self.scan.standard
        for point in self.scan.points:
            if _choice(point) == (standard.method, self.asked.k) and point not in (standard, self.asked):
                return f"; the standard method at the same k is {_size(point)}"
        return ""


def _with_verdict(point: Point, test: Bias) -> Point:
    return replace(
        point,
        bias_ratio=test.ratio,
        bias_ratio_error=test.ratio_error,
        verdict=test.verdict,
        spurious=test.spurious,
        spurious_error=test.spurious_error,
    )


def spurious_signal(test: Point | Bias) -> str:
    """Return as text the significance that background alone is expected to show, with its error."""
    if test.spurious is None:  # in the files of release 0.1
        return "not measured"
    return f"{test.spurious:+z.2f} ± {test.spurious_error:.2f}"


def bias_sentences(test: Bias, quantity: str) -> str:
    """Return the verdict of the bias test on one binning, which compares the "limit" or the "interval"."""
    return _verdict_sentences(test, test.ratio, test.ratio_error, quantity)


def _verdict_sentences(test: Point | Bias, ratio: float, ratio_error: float, quantity: str) -> str:
    verdict = VERDICTS[test.verdict].format(quantity)
    halves = f"The {quantity} from the test half is {ratio:.3f} ± {ratio_error:.3f} times that from the training half."
    return f"{verdict}. {halves}{_spurious_sentence(test)}"


def _spurious_sentence(point: Point | Bias) -> str:
    if point.spurious is None:
        return ""
    size = f"{spurious_signal(point)} standard deviations"
    return f" The spurious signal in background alone is {size}, and {TOLERATED_SPURIOUS_SIGNAL} is tolerated."


def _size(point: Point) -> str:
    """Return the gain as text, such as "5.0% ± 1.2% better"."""
    direction = "better" if point.gain > 0 else "worse"
    return f"{abs(point.gain):.1%} ± {point.gain_error:.1%} {direction}"


def _choice(point: Point | BinnedYields) -> tuple[str, int]:
    """Return what tells one binning from another."""
    return point.method, point.k


def describe(point: Point | BinnedYields) -> str:
    """Return text such as "kmeans at k = 250 (243 bins in the fit)"."""
    bins = "" if point.n_bins == point.k else f" ({counted(point.n_bins, 'bin')} in the fit)"
    return f"{point.method} at k = {point.k}{bins}"
