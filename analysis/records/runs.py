"""What is noted of each result that a user has asked for, so that it can be found again."""

from dataclasses import dataclass, field
from typing import Any

from analysis.records.base import Record
from analysis.support.unbounded import MaybeUnbounded


@dataclass(frozen=True)
class Intervals:
    """The best value of a parameter of interest, and the pieces `[low, high]` of its intervals."""

    value: float
    interval_68: list[list[float]]
    interval_95: list[list[float]]


@dataclass(frozen=True)
class Run(Record):
    """One result of `law run`.

    Attributes:
        id: The start of its task's fingerprint.
        name: The `name` of the analysis, or else the name of its configuration file or workspace.
        task: The task and its label, such as "Report fisher_k25".
        date: When this entry was last written, in ISO format.
        tag: The tag that it was given last. `tags` has them all.
        blind: False if it rests on unblinded data, and None for a task that has no --unblind.
        expected: The median expected limit, if one was computed on the way.
        observed: The observed limit, if unblinded.
        yields: The yield of each process, over all channels.
        settings: The whole configuration, defaults included.
        code: A checksum of each source file, ours and the user's, and the version of each library.
        inputs: For each dataset, its number of files and a checksum of their identities.
        result: The path of its main file, within the output folder.
        needs: All files there that it was made from.
        tag_dates: When it was given each of its tags.
        requests: When each request last gave this result. A request is a hash of one command on one analysis.
            A result without requests, such as the fit of a foreign workspace, is never superseded.
        expected_intervals: Those of each parameter of interest, if they were measured on Asimov data on the way.
        observed_intervals: The same for the data.
        layers: The files that the configuration includes, and what --set changes in it.
        users_code: The text of each of the user's Python files, by its path from the configuration's folder.
    """

    id: str
    name: str
    task: str
    date: str
    tag: str
    blind: bool | None
    expected: MaybeUnbounded | None
    observed: float | None
    yields: dict[str, float]
    settings: dict[str, Any]
    code: dict[str, str]
    inputs: dict[str, str]
    result: str
    needs: list[str]
    tag_dates: dict[str, str] = field(default_factory=dict)
    requests: dict[str, str] = field(default_factory=dict)
    expected_intervals: dict[str, Intervals] = field(default_factory=dict)
    observed_intervals: dict[str, Intervals] = field(default_factory=dict)
    layers: dict[str, list[str]] = field(default_factory=dict)
    users_code: dict[str, str] = field(default_factory=dict)

    @property
    def tags(self) -> dict[str, str]:
        """All its tags, each with its date. The entries of release 0.3.0 have only `tag`."""
        if self.tag and self.tag not in self.tag_dates:
            return self.tag_dates | {self.tag: self.date}
        return self.tag_dates
