"""The list of results in an output folder: `law run` adds to it, and `clusterbin runs`, `diff` and `clean` read it."""

import contextlib
import dataclasses
import datetime
import fnmatch
import os
import zlib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import law

import analysis
from analysis.cache.fingerprints import fingerprint
from analysis.cache.library_versions import installed_versions
from analysis.records.report import FORMATS, FigureIndex
from analysis.records.runs import Run
from analysis.runs import superseded
from tasks import outputs, storage

if TYPE_CHECKING:
    from tasks.base import Task

RUNS, NEWEST_REPORT = "runs", "newest_report"


def note(task: "Task") -> None:
    """Enter a finished task that the user has asked for."""
    if not (results := task.results()):
        return
    entry, now = _entry(task.fingerprint[:8]), datetime.datetime.now().astimezone().isoformat(timespec="seconds")
    if not entry.exists():
        entry.dump(_describe(task, now))
    elif task.tag or _is_outdated(entry):
        known = entry.load()
        entry.dump(dataclasses.replace(known, tag=task.tag or known.tag, date=now))
    for page in (each for each in results if each.basename == "report.html"):
        _link_as_newest(page)


def _is_outdated(entry: outputs.Output) -> bool:
    """Whoever goes back to an earlier configuration wants its result kept, and not the one that has superseded it."""
    return entry.load() in superseded(all_runs())


def all_runs() -> list[Run]:
    """From the oldest to the newest."""
    folder = storage.folder(RUNS)
    names = [name for name in folder.listdir() if name.endswith(".json")] if folder.exists() else []
    runs = [_entry(name.removesuffix(".json")).load() for name in names]
    return sorted(runs, key=lambda run: datetime.datetime.fromisoformat(run.date))


def needed_only_by(dropped: Sequence[Run], runs: Sequence[Run]) -> list[str]:
    """The files that no other of the runs needs. What no run has entered is never among them."""
    kept = {path for run in runs if run not in dropped for path in run.needs}
    unneeded = {path for run in dropped for path in run.needs} - kept - {os.path.dirname(path) for path in kept}
    return sorted({file for path in unneeded if os.path.dirname(path) not in kept for file in _files_meant_by(path)})


def _files_meant_by(path: str) -> list[str]:
    """Older entries name a task's whole folder, TASK/FINGERPRINT, where the user may have put files as well."""
    if path.count("/") == 1 and (folder := storage.folder(path)).fs.isdir(folder.path):
        return _written_in(folder)
    return [path]


def _written_in(folder: storage.Folder) -> list[str]:
    """The paths of our own files in a folder. A report's figures have no checksums, but its indices name them."""
    present = set(folder.listdir())
    dumped = outputs.dumped_in(folder) & present
    names = fnmatch.filter(dumped, "figures_*.json") if _relative(folder).startswith("Report/") else []
    indices = [outputs.output(folder, name, FigureIndex).load() for name in names]
    figures = {f"{each.file_stem}.{suffix}" for index in indices for each in index.figures for suffix in FORMATS}
    return [f"{_relative(folder)}/{name}" for name in dumped | (figures & present)]


def remove(dropped: Sequence[Run], paths: Sequence[str]) -> None:
    """Remove these files, and then the runs' entries."""
    by_folder: dict[str, set[str]] = {}
    for parent, name in map(os.path.split, paths):
        by_folder.setdefault(parent, set()).add(name)
    for parent, names in by_folder.items():
        outputs.remove(storage.folder(parent), names)
    for run in dropped:
        _entry(run.id).remove(silent=True)


def _entry(run_id: str) -> outputs.Output:
    return outputs.output(storage.folder(RUNS), f"{run_id}.json", Run)


def _describe(task: "Task", date: str) -> Run:
    tasks = list(_lineage(task, set()))
    own = [each for each in tasks if getattr(each, "hypothesis", "") == getattr(task, "hypothesis", "")]
    by_family = {each.task_family: each for each in reversed(own)}  # of each family, the nearest
    limit = by_family["ComputeLimit"].output().load() if "ComputeLimit" in by_family else None
    filled = by_family["BuildHistograms"].output()["histograms"].load() if "BuildHistograms" in by_family else None
    sums = [[sum(row) for row in channel.yields] for channel in filled.channels.values()] if filled else []
    project = None if getattr(task, "workspace", "") else task.project
    main = next((each for each in task.results() if each.basename == "report.html"), task.results()[0])
    return Run(
        id=task.fingerprint[:8],
        name=project.config.name if project else Path(task.workspace).name,
        task=task.title,
        date=date,
        tag=task.tag,
        blind=not task.unblind if project and hasattr(task, "unblind") else None,
        expected=limit and limit.expected[2],
        observed=limit and limit.observed,
        yields=dict(zip(filled.processes, map(sum, zip(*sums, strict=True)), strict=True)) if filled else {},
        settings=project.config.model_dump(mode="json") if project else {},
        code=_code(project.used_files() if project else []) | installed_versions(),
        inputs={
            name: f"{len(files)} files, {fingerprint([file.identity for file in files])[:8]}"
            for name, files in (project.found_files.items() if project else ())
        },
        result=_relative(main),
        needs=sorted({path for each in tasks for path in _stored_by(each)}),
    )


def _lineage(task: "Task", seen: set[str]) -> Iterator["Task"]:
    if task.task_id not in seen:
        seen.add(task.task_id)
        if task.complete():  # an earlier step may have been removed by hand
            yield task
        for required in law.util.flatten(type(task).requires(task)):
            yield from _lineage(required, seen)


def _stored_by(task: Any) -> Iterator[str]:
    """File by file, since a user may put others beside them, such as what Combine makes of a datacard."""
    targets = [outputs for _, outputs in task.branch_outputs()] if hasattr(task, "branch_outputs") else task.output()
    for target in law.util.flatten([targets, task.results()]):
        if isinstance(target, storage.Folder):  # of a report, whose figures are not known in advance
            yield from _written_in(target)
        else:
            yield _relative(target)


def _relative(target: Any) -> str:
    return os.path.relpath(target.path, storage.folder(RUNS).parent.path)


def _code(users_files: Iterable[Path]) -> dict[str, str]:
    root = Path(analysis.__file__).parents[1]
    ours = {str(path.relative_to(root)): path for name in ("analysis", "tasks") for path in (root / name).rglob("*.py")}
    files = ours | {str(path): path for path in users_files}
    return {name: f"{zlib.crc32(path.read_bytes()):08x}" for name, path in sorted(files.items())}


def _link_as_newest(page: outputs.Output) -> None:
    if not isinstance(page, law.LocalFileTarget):  # grid storage has no links
        storage.write(storage.file(storage.folder(NEWEST_REPORT), page.basename), page.read())
        return
    link, folder = Path(storage.output_location(), NEWEST_REPORT), os.path.dirname(_relative(page))
    with contextlib.suppress(OSError):  # a finished report is shown in a folder that one may only read, too
        link.unlink(missing_ok=True)
        link.symlink_to(folder)
