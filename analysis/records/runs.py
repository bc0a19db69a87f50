"""What is noted of each result that a user has asked for, so that it can be found again."""

from dataclasses import dataclass
from typing import Any

from analysis.records.base import Record


@dataclass(frozen=True)
class Run(Record):
    """One result of `law run`.

    Attributes:
        id: The start of its task's fingerprint.
        name: Of the analysis.
        task: The task and its label, such as "Report fisher_k25".
        date: When it was first asked for, or again with a tag or after a newer one, in ISO format.
        tag: The user's own name for it.
        blind: None for a task that has no --unblind.
        expected: The median expected limit, if one was computed on the way.
        observed: The observed limit, if unblinded.
        yields: Of each process, over all channels.
        settings: The whole configuration, defaults included.
        code: A checksum of each source file, ours and the user's, and the version of each library.
        inputs: For each dataset, its number of files and a checksum of their identities.
        result: The path of its main file, within the output folder.
        needs: All files there that it was made from.
    """

    id: str
    name: str
    task: str
    date: str
    tag: str
    blind: bool | None
    expected: float | None
    observed: float | None
    yields: dict[str, float]
    settings: dict[str, Any]
    code: dict[str, str]
    inputs: dict[str, str]
    result: str
    needs: list[str]
