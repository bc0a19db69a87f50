"""What became of the events of a chunk or a dataset."""

import json
import math
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, Self

from analysis.errors import AnalysisError

FORMAT_VERSION = 1
METADATA_KEY = b"clusterbin.cutflow"

# The rows that a cutflow has besides the selection's cuts.
ALL_EVENTS = "all events"
GOLDEN_JSON = "golden JSON"
DATASET_CUT = "dataset cut"
IN_A_CHANNEL = "in a channel"

Tally = dict[str, tuple[int, float]]
"""Events and their sum of weights, by process."""


@dataclass(frozen=True)
class Cutflow:
    """The counts of one chunk, or of several that were merged, before any scaling to a cross section."""

    entries: int
    generator_sum: float
    cuts: dict[str, Tally]
    """What is left after each cut, weighted before corrections."""
    selected: dict[str, Tally]
    """The selected events of each channel, with their whole weight."""
    features: list[str]
    feature_sets: dict[str, list[str]]
    non_finite: dict[str, int] = field(default_factory=dict)
    """Selected events without a value, by feature."""
    undecided: dict[str, int] = field(default_factory=dict)
    """Events that fail a cut and have NaN in one of its columns, by cut."""
    bad_inputs: dict[str, int] = field(default_factory=dict)
    """NaN and infinite values in the columns that a selection in Python reads, by column."""
    out_of_range: dict[str, int] = field(default_factory=dict)
    """Look-ups beyond the bins, by correction."""
    warnings: dict[str, int] = field(default_factory=dict)
    """The entries of the chunks to which each sentence applies."""
    numberings: list[list[str]] = field(default_factory=list)
    """Each set of columns from which ids were made."""
    yield_sums: dict[str, tuple[float, float]] = field(default_factory=dict)
    """For each correction that must keep a yield, that yield without it and with it."""
    stored_generator_sum: float = 0.0
    """The generator weights of the events in the files. After a skim that is less than `generator_sum`."""
    selection_columns: list[str] = field(default_factory=list)
    """The names of the `columns` that a selection in Python returns."""

    @property
    def by_process(self) -> Tally:
        """The selected events of all channels together."""
        return add_tallies(self.selected.values())

    @property
    def events(self) -> int:
        """The number of selected events."""
        return total_of(self.by_process)[0]

    @classmethod
    def of(cls, schema: Any) -> Self:
        """Return the cutflow that is stored in the pyarrow schema of a table of selected events."""
        return cls.from_dict(json.loads(schema.metadata[METADATA_KEY]))

    def to_dict(self) -> dict[str, Any]:
        """Return the cutflow as JSON values, with the format's version."""
        content = {"format_version": FORMAT_VERSION, **asdict(self)}
        # Rows are lists, so that a writer that sorts keys keeps the order of the cuts.
        for section in ("cuts", "selected", "feature_sets"):
            content[section] = [[name, row] for name, row in getattr(self, section).items()]
        return content

    @classmethod
    def from_dict(cls, content: Mapping[str, Any]) -> Self:
        """Return the cutflow that `to_dict` has written. A newer format is an error."""
        fields = dict(content)
        version = fields.pop("format_version")
        if version > FORMAT_VERSION:
            raise AnalysisError(f"this cutflow has format {version}; update clusterbin, which reads {FORMAT_VERSION}")
        for section in ("cuts", "selected"):
            fields[section] = {name: _with_tuples(tally) for name, tally in fields[section]}
        fields["feature_sets"] = dict(fields["feature_sets"])
        fields["yield_sums"] = _with_tuples(fields.get("yield_sums", {}))
        return cls(**fields)


def _with_tuples(pairs: Mapping[str, list]) -> dict[str, tuple]:
    """Turn the lists that JSON has made of pairs back into tuples."""
    return {name: tuple(pair) for name, pair in pairs.items()}


def add_tallies(tallies: Iterable[Tally]) -> Tally:
    """Return the sum of some tallies, which is the same to the last bit in any order."""
    by_process: dict[str, list[tuple[int, float]]] = {}
    for tally in tallies:
        for process, pair in tally.items():
            by_process.setdefault(process, []).append(pair)
    return {process: _add_pairs(pairs) for process, pairs in by_process.items()}


def _add_pairs(pairs: Collection[tuple[int, float]]) -> tuple[int, float]:
    events = sum(count for count, _ in pairs)
    sum_of_weights = math.fsum(weight for _, weight in pairs)
    return events, sum_of_weights


def total_of(tally: Tally) -> tuple[int, float]:
    """Return the events and the sum of weights of all processes together."""
    return _add_pairs(tally.values())


def merge(cutflows: Iterable[Cutflow]) -> Cutflow:
    """Return the cutflow of several chunks of one dataset, which is the same to the last bit in any order."""
    parts = list(cutflows)
    first = parts[0]
    channels: list[str] = []
    numberings: set[tuple[str, ...]] = set()
    for part in parts:
        _check_same_names("cuts", first.cuts, part.cuts)
        _check_same_names("features", first.features, part.features)
        channels += part.selected
        numberings.update(map(tuple, part.numberings))

    cuts = {}
    for cut in first.cuts:
        cuts[cut] = add_tallies(part.cuts[cut] for part in parts)
    selected = {}
    for channel in dict.fromkeys(channels):
        selected[channel] = add_tallies(part.selected.get(channel, {}) for part in parts)
    yield_sums = {}
    for correction in first.yield_sums:
        uncorrected, corrected = zip(*(part.yield_sums[correction] for part in parts), strict=True)
        yield_sums[correction] = math.fsum(uncorrected), math.fsum(corrected)

    return Cutflow(
        entries=sum(part.entries for part in parts),
        generator_sum=math.fsum(part.generator_sum for part in parts),
        stored_generator_sum=math.fsum(part.stored_generator_sum for part in parts),
        cuts=cuts,
        selected=selected,
        features=first.features,
        feature_sets=first.feature_sets,
        non_finite=_add_counts(parts, "non_finite"),
        undecided=_add_counts(parts, "undecided"),
        bad_inputs=_add_counts(parts, "bad_inputs"),
        out_of_range=_add_counts(parts, "out_of_range"),
        warnings=_add_counts(parts, "warnings"),
        numberings=[list(columns) for columns in sorted(numberings)],
        yield_sums=yield_sums,
        selection_columns=first.selection_columns,
    )


def _check_same_names(what: str, names: Iterable[str], other_names: Iterable[str]) -> None:
    different = sorted(set(names) ^ set(other_names))
    if different:
        raise AnalysisError(f"the selection must give the same {what} for every file; some lack {different}")


def _add_counts(cutflows: Sequence[Cutflow], field_name: str) -> dict[str, int]:
    """Add up one of the fields that hold counts by name. A name whose count is zero is left out."""
    total: Counter[str] = Counter()
    for cutflow in cutflows:
        total += Counter(getattr(cutflow, field_name))
    return dict(total)


def loss(name: str, cutflow: Cutflow, process: str | None = None, of_collisions: bool = False) -> str:
    """Return a sentence that says why a dataset, or one process in it, has no selected event.

    Args:
        name: The dataset.
        cutflow: Its cutflow.
        process: The process; None for all.
        of_collisions: Leaves out the number of events, which may count blinded collisions.
    """
    reaching = 0
    for cut, tally in cutflow.cuts.items():
        left, _ = total_of(tally) if process is None else tally[process]
        if reaching and not left:
            events = "events" if of_collisions else f"{reaching:,} events"
            return f"the cut {cut!r} rejects all {events} that reach it in dataset {name!r}"
        reaching = left
    return f"dataset {name!r} has no events{' of it' if cutflow.entries else ''}"


def remarks(cutflow: Cutflow, of_collisions: bool = False) -> list[str]:
    """Return sentences that say what is odd about one dataset.

    Those about collisions hold no count and no share, since either may give away the blinded ones.
    """

    def amount(count: int) -> str:
        return "some" if of_collisions else f"{count:,}"

    def share(part: int, whole: int) -> str:
        return "some" if of_collisions else f"{100 * part / whole:.3g}%"

    sentences = []
    for sentence, entries in cutflow.warnings.items():
        if entries == cutflow.entries:
            sentences.append(sentence)
        else:
            sentences.append(f"in {share(entries, cutflow.entries)} of the events, {sentence}")
    if cutflow.non_finite:
        shares = ", ".join(f"{name} ({share(count, cutflow.events)})" for name, count in cutflow.non_finite.items())
        sentences.append(f"events are kept in which a feature is missing, NaN, infinite or a placeholder: {shares}")
    for cut, count in cutflow.undecided.items():
        sentences.append(f"{amount(count)} events fail the cut {cut!r} with NaN in one of its columns")
    if cutflow.bad_inputs:
        counts = ", ".join(f"{name} ({amount(count)})" for name, count in cutflow.bad_inputs.items())
        sentences.append(f"the selection reads NaN or infinite values, which may fail its cuts: {counts}")
    for name, count in cutflow.out_of_range.items():
        sentences.append(
            f"{amount(count)} look-ups of correction {name!r} lie beyond its bins; its key 'outside' says what they get"
        )
    return sentences
