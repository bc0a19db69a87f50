"""What became of the events of a chunk or a dataset."""

import json
import math
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, Self

from analysis.errors import AnalysisError

FORMAT_VERSION = 1
METADATA_KEY = b"clusterbin.cutflow"
ALL_EVENTS, GOLDEN_JSON, DATASET_CUT, IN_A_CHANNEL = "all events", "golden JSON", "dataset cut", "in a channel"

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
        """The cutflow in the pyarrow schema of a table of selected events."""
        return cls.from_dict(json.loads(schema.metadata[METADATA_KEY]))

    def to_dict(self) -> dict[str, Any]:
        """As JSON values, with the format's version."""
        # Rows are lists, so that a writer that sorts keys keeps the order of the cuts.
        rows = {name: list(map(list, getattr(self, name).items())) for name in ("cuts", "selected", "feature_sets")}
        return {"format_version": FORMAT_VERSION, **asdict(self), **rows}

    @classmethod
    def from_dict(cls, content: Mapping[str, Any]) -> Self:
        """The inverse of `to_dict`; a newer format is an error."""
        fields = dict(content)
        if (version := fields.pop("format_version")) > FORMAT_VERSION:
            raise AnalysisError(f"this cutflow has format {version}; update clusterbin, which reads {FORMAT_VERSION}")
        for name in ("cuts", "selected"):
            fields[name] = {row: {key: tuple(pair) for key, pair in tally.items()} for row, tally in fields[name]}
        fields["feature_sets"] = dict(fields["feature_sets"])
        fields["yield_sums"] = {name: tuple(pair) for name, pair in fields.get("yield_sums", {}).items()}
        return cls(**fields)


def add_tallies(tallies: Iterable[Tally]) -> Tally:
    """The sum of some tallies, the same to the last bit in any order."""
    pairs: dict[str, list[tuple[int, float]]] = {}
    for tally in tallies:
        for name, pair in tally.items():
            pairs.setdefault(name, []).append(pair)
    return {name: _sum(each) for name, each in pairs.items()}


def _sum(pairs: Iterable[tuple[int, float]]) -> tuple[int, float]:
    pairs = list(pairs)
    return sum(count for count, _ in pairs), math.fsum(weight for _, weight in pairs)


def total_of(tally: Tally) -> tuple[int, float]:
    """The events and the sum of weights of all processes together."""
    return _sum(tally.values())


def merge(cutflows: Iterable[Cutflow]) -> Cutflow:
    """The cutflow of several chunks of one dataset; the same to the last bit in any order."""
    parts = list(cutflows)
    first = parts[0]
    for part in parts:
        for what, own, other in (("cuts", first.cuts, part.cuts), ("features", first.features, part.features)):
            if different := sorted(set(own) ^ set(other)):
                raise AnalysisError(f"the selection must give the same {what} for every file; some lack {different}")
    channels = dict.fromkeys(name for part in parts for name in part.selected)
    counters: dict[str, Any] = {
        name: dict(sum((Counter(getattr(part, name)) for part in parts), Counter()))
        for name in ("non_finite", "undecided", "bad_inputs", "out_of_range", "warnings")
    }
    return Cutflow(
        entries=sum(part.entries for part in parts),
        generator_sum=math.fsum(part.generator_sum for part in parts),
        stored_generator_sum=math.fsum(part.stored_generator_sum for part in parts),
        cuts={name: add_tallies(part.cuts[name] for part in parts) for name in first.cuts},
        selected={name: add_tallies(part.selected.get(name, {}) for part in parts) for name in channels},
        features=first.features,
        feature_sets=first.feature_sets,
        numberings=[list(names) for names in sorted({tuple(names) for part in parts for names in part.numberings})],
        yield_sums={
            name: (math.fsum(p.yield_sums[name][0] for p in parts), math.fsum(p.yield_sums[name][1] for p in parts))
            for name in first.yield_sums
        },
        **counters,
    )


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

    found = []
    for sentence, entries in cutflow.warnings.items():
        is_in_all = entries == cutflow.entries
        found.append(sentence if is_in_all else f"in {share(entries, cutflow.entries)} of the events, {sentence}")
    if cutflow.non_finite:
        shares = ", ".join(f"{name} ({share(count, cutflow.events)})" for name, count in cutflow.non_finite.items())
        found.append(f"events are kept in which a feature is missing, NaN, infinite or a placeholder: {shares}")
    for cut, count in cutflow.undecided.items():
        found.append(f"{amount(count)} events fail the cut {cut!r} with NaN in one of its columns")
    if cutflow.bad_inputs:
        counts = ", ".join(f"{name} ({amount(count)})" for name, count in cutflow.bad_inputs.items())
        found.append(f"the selection reads NaN or infinite values, which may fail its cuts: {counts}")
    for name, count in cutflow.out_of_range.items():
        found.append(
            f"{amount(count)} look-ups of correction {name!r} lie beyond its bins; its key 'outside' says what they get"
        )
    return found
