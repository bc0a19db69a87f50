"""`clusterbin runs`, `diff` and `clean`."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from analysis.records.runs import Intervals, Run
from analysis.report.rounding import interval_text
from tasks.core import run_files, runs, storage, terminal
from tasks.core.run_history import differences, find_only_run, find_run, superseded

BLINDNESS = {True: "blind", False: "unblinded", None: ""}
LISTED_PARAMETERS = 3


def list_runs() -> None:
    """Print the results of the output folder, the newest last."""
    _show(f"Results in {storage.output_location()}", runs.all_runs())


def diff(first: str, second: str) -> None:
    """Print what differs between two results, each given by its id or tag."""
    known = runs.all_runs()
    rows = []
    for difference in differences(find_run(known, first), find_run(known, second)):
        rows.append(["-" if cell is None else cell for cell in difference])
    terminal.show_table(f"{len(rows)} differences", ["in", "what", first, second], rows)


def clean(named: Sequence[str], is_confirmed: bool) -> None:
    """Remove the named results, by default the superseded ones, with all that no other result needs."""
    known = runs.all_runs()
    dropped = [find_only_run(known, wanted) for wanted in named] or superseded(known)
    if not dropped:
        terminal.say("Nothing to remove: no result is superseded. To remove another, name its id or tag.")
        return

    paths = run_files.needed_only_by(dropped, known)
    _show("Results to remove", dropped)
    terminal.say(f"{len(paths):,} files are needed by no other result{_size_clause(paths)}")
    if not (is_confirmed or _user_agrees()):
        terminal.say("Nothing was removed.")
        return

    run_files.remove(paths)
    for run in dropped:  # last, so that an interrupted `clean` can be run again
        runs.forget(run)
    terminal.say("Removed.")


def _size_clause(paths: Sequence[str]) -> str:
    """Return the files' size in words, or nothing if they lie on grid storage."""
    files = [Path(storage.output_location(), path) for path in paths]
    size = sum(file.stat().st_size for file in files if file.is_file())
    return f": {size / 1e6:,.1f} MB" if size else ""


def _user_agrees() -> bool:
    try:
        return input("Remove them? [y/N] ").strip().lower() in ("y", "yes")
    except EOFError:
        return False


def _in_short(parameters: Mapping[str, Intervals]) -> str:
    """Return a line with the 95% interval of each of the first parameters."""
    lines = [f"{name} {interval_text(intervals.interval_95)}" for name, intervals in parameters.items()]
    if len(lines) > LISTED_PARAMETERS:
        lines[LISTED_PARAMETERS:] = [f"and {len(lines) - LISTED_PARAMETERS} more"]
    return "\n".join(lines)


def _show(title: str, listed: Sequence[Run]) -> None:
    rows = [
        [
            run.id,
            run.name,
            run.date[:16].replace("T", " "),  # to the minute
            ",".join(run.tags),
            run.task,
            BLINDNESS[run.blind],
            _in_short(run.expected_intervals) or run.expected or "",
            _in_short(run.observed_intervals) or run.observed or "",
            run.result,
        ]
        for run in listed
    ]
    terminal.show_table(title, ["id", "name", "date", "tags", "task", "data", "expected", "observed", "file"], rows)
