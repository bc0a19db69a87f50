"""Find a result among those of an output folder, compare two, and choose which to keep.

A `Run` is the record of one result. A *request* is one command on one analysis, and gives another run after an edit.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from difflib import SequenceMatcher
from textwrap import dedent
from typing import Any, NamedTuple

from analysis.errors import AnalysisError, suggestion
from analysis.records.runs import Intervals, Run


class Difference(NamedTuple):
    """One thing that differs between two runs. `before` or `after` is None where only the other run has it."""

    part: str
    name: str
    before: Any
    after: Any


def find_run(runs: Sequence[Run], wanted: str) -> Run:
    """Return the run that was given the tag `wanted` last, or else the one whose id starts with it."""
    tagged = [run for run in runs if wanted in run.tags]
    if tagged:
        return max(tagged, key=lambda run: datetime.fromisoformat(run.tags[wanted]))

    found = [run for run in runs if wanted and run.id.startswith(wanted)]
    if len(found) == 1:
        return found[0]

    names = []
    for run in runs:
        names += [run.id, *run.tags]
    hint = suggestion(wanted, names) or "; `clusterbin runs` lists them"
    raise AnalysisError(f"{len(found) or 'no'} results match {wanted!r}{hint}")


def find_only_run(runs: Sequence[Run], wanted: str) -> Run:
    """Return the same as `find_run`, but refuse a tag that several runs have."""
    tagged_ids = [run.id for run in runs if wanted in run.tags]
    if len(tagged_ids) > 1:
        raise AnalysisError(f"the results {', '.join(tagged_ids)} have the tag {wanted!r}; name one by its id")
    return find_run(runs, wanted)


def differences(before: Run, after: Run) -> list[Difference]:
    """Return all that differs between two runs, in order from the causes to the result."""
    parts_after = _parts(after)
    found = []
    for part, old in _parts(before).items():
        new = parts_after[part]
        for name in old | new:
            if old.get(name) != new.get(name):
                found.append(Difference(part, name, old.get(name), new.get(name)))
        if part == "code":
            found += _changed_lines(before.users_code, after.users_code)
    return found


def _changed_lines(before: Mapping[str, str], after: Mapping[str, str]) -> list[Difference]:
    """Return the lines that differ in the user's Python files. A file that only one run has is just named."""
    found = []
    for file in sorted(before.keys() | after.keys()):
        if file not in before or file not in after:
            found.append(Difference("code", file, *("used" if file in texts else None for texts in (before, after))))
            continue
        old, new = before[file].splitlines(), after[file].splitlines()
        for kind, old_start, old_stop, new_start, new_stop in SequenceMatcher(None, old, new).get_opcodes():
            if kind != "equal":
                removed = dedent("\n".join(old[old_start:old_stop]))
                added = dedent("\n".join(new[new_start:new_stop]))
                found.append(Difference("code", f"{file}, line {new_start + 1}", removed or None, added or None))
    return found


def _parts(run: Run) -> dict[str, dict[str, Any]]:
    """Return what two runs are compared in: for each part, its values by name."""
    layers = {kind: ", ".join(entries) for kind, entries in run.layers.items() if entries}
    return {
        "command": {"task": run.task, "blind": run.blind},
        "configuration": layers | _flattened(run.settings),
        "input files": run.inputs,
        "code": run.code,
        "yields": run.yields,
        "limit": {"expected": run.expected, "observed": run.observed},
        "expected intervals": _interval_rows(run.expected_intervals),
        "observed intervals": _interval_rows(run.observed_intervals),
    }


def _interval_rows(parameters: Mapping[str, Intervals]) -> dict[str, Any]:
    """Return each parameter's best value and its intervals, with more digits than a report has."""
    rows: dict[str, Any] = {}
    for name, intervals in parameters.items():
        rows[f"{name}, best fit"] = round(intervals.value, 6)
        for level, pieces in ("68%", intervals.interval_68), ("95%", intervals.interval_95):
            rows[f"{name}, {level}"] = " and ".join(f"[{low:z.4g}, {high:z.4g}]" for low, high in pieces)
    return rows


def _flattened(section: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Turn nested settings into one level, with keys such as `fit.prune`."""
    settings = {}
    for key, value in section.items():
        if isinstance(value, Mapping):
            settings.update(_flattened(value, f"{prefix}{key}."))
        else:
            settings[prefix + key] = value
    return settings


def with_tag(run: Run, tag: str, date: str) -> Run:
    """Return the run with one more tag."""
    return replace(run, tag=tag, tag_dates=run.tags | {tag: date}, date=date)


def with_request(run: Run, request: str, date: str) -> Run:
    """Return the run as the answer that a request got on this date."""
    return replace(run, requests=run.requests | {request: date}, date=date)


def is_last_answer(run: Run, request: str, runs: Sequence[Run]) -> bool:
    """Return whether the request has given this run, and none of the other runs since."""
    if request not in run.requests:
        return False
    dates = [datetime.fromisoformat(other.requests[request]) for other in runs if request in other.requests]
    return datetime.fromisoformat(run.requests[request]) >= max(dates)


def superseded(runs: Sequence[Run]) -> list[Run]:
    """Return the blind, untagged runs for which every request that gave them has since given another run."""
    found = []
    for run in runs:
        has_seen_data = run.blind is False or run.observed is not None
        if run.tags or has_seen_data or not run.requests:
            continue
        if not any(is_last_answer(run, request, runs) for request in run.requests):
            found.append(run)
    return found
