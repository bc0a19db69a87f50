"""`clusterbin runs`, `diff` and `clean`."""

from collections.abc import Sequence
from pathlib import Path

from analysis.records.runs import Run
from analysis.runs import differences, find_run, superseded
from tasks import runs, storage, terminal


def list_runs() -> None:
    """Print the results of the output folder, the newest last."""
    _show(f"Results in {storage.output_location()}", runs.all_runs())


def diff(first: str, second: str) -> None:
    """Print what differs between two results, each given by its id or tag."""
    before, after = (find_run(runs.all_runs(), wanted) for wanted in (first, second))
    rows = [["-" if cell is None else cell for cell in row] for row in differences(before, after)]
    terminal.show_table(f"{len(rows)} differences", ["in", "what", first, second], rows)


def clean(named: Sequence[str], is_confirmed: bool) -> None:
    """Remove the named results, by default the superseded ones, with all that no other result needs."""
    known = runs.all_runs()
    dropped = [find_run(known, wanted) for wanted in named] or superseded(known)
    if not dropped:
        terminal.say("Nothing to remove: every result is tagged, unblinded or the newest of its kind.")
        return
    paths = runs.needed_only_by(dropped, known)
    _show("Results to remove", dropped)
    local = [Path(storage.output_location(), path) for path in paths]
    size = sum(file.stat().st_size for file in local if file.is_file())
    terminal.say(f"{len(paths):,} files are needed by no other result" + (f": {size / 1e6:,.1f} MB" if size else ""))
    if is_confirmed or _asks_yes():
        runs.remove(dropped, paths)
        terminal.say("Removed.")
    else:
        terminal.say("Nothing was removed.")


def _asks_yes() -> bool:
    try:
        return input("Remove them? [y/N] ").strip().lower() in ("y", "yes")
    except EOFError:
        return False


def _show(title: str, listed: Sequence[Run]) -> None:
    blindness = {True: "blind", False: "unblinded", None: ""}
    rows = [
        [
            run.id,
            run.name,
            run.date[:16].replace("T", " "),
            run.tag,
            run.task,
            blindness[run.blind],
            run.expected or "",
            run.observed or "",
            run.result,
        ]
        for run in listed
    ]
    terminal.show_table(title, ["id", "name", "date", "tag", "task", "data", "expected", "observed", "file"], rows)
