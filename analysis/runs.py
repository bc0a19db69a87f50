"""Find a result among those of an output folder, compare two, and choose which to keep."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from analysis.errors import AnalysisError, suggestion
from analysis.records.runs import Run


class Difference(NamedTuple):
    """`before` or `after` is None where only the other run has this."""

    part: str
    name: str
    before: Any
    after: Any


def find_run(runs: Sequence[Run], wanted: str) -> Run:
    """The newest run with this tag, or the one whose id starts so.

    Args:
        runs: From the oldest to the newest.
        wanted: What the user typed.
    """
    found = [run for run in runs if run.tag == wanted][-1:] or [run for run in runs if run.id.startswith(wanted)]
    if len(found) != 1:
        hint = suggestion(wanted, [name for run in runs for name in (run.id, run.tag) if name])
        raise AnalysisError(f"{len(found) or 'no'} results match {wanted!r}{hint or '; `clusterbin runs` lists them'}")
    return found[0]


def differences(before: Run, after: Run) -> list[Difference]:
    """All that differs between two runs, from the causes to the limit.

    Args:
        before: One run.
        after: The other.
    """
    old, new = _parts(before), _parts(after)
    return [
        Difference(part, name, old[part].get(name), new[part].get(name))
        for part in old
        for name in {**old[part], **new[part]}
        if old[part].get(name) != new[part].get(name)
    ]


def _parts(run: Run) -> dict[str, Mapping[str, Any]]:
    return {
        "command": {"task": run.task, "blind": run.blind},
        "configuration": dict(_flattened(run.settings, "")),
        "input files": run.inputs,
        "code": run.code,
        "yields": run.yields,
        "limit": {"expected": run.expected, "observed": run.observed},
    }


def _flattened(section: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for key, value in section.items():
        yield from _flattened(value, f"{prefix}{key}.") if isinstance(value, Mapping) else [(prefix + key, value)]


def superseded(runs: Sequence[Run]) -> list[Run]:
    """The blind, untagged runs of which the same analysis has a newer one of the same task and binning.

    Args:
        runs: From the oldest to the newest.
    """
    newest = {(run.name, run.task, run.blind): run for run in runs}
    return [run for run in runs if not (run.tag or run.blind is False or newest[run.name, run.task, run.blind] is run)]
