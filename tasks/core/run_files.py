"""Which files of the output folder belong to a result. All paths here are relative to that folder."""

import fnmatch
import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import law

from analysis.records.report import FORMATS, FigureIndex
from analysis.records.runs import Run
from tasks.core import outputs, storage


def relative_path(target: Any) -> str:
    """Return the path of a file or folder within the output folder."""
    return os.path.relpath(target.path, storage.folder().path)


def stored_by(task: Any) -> list[str]:
    """Return a task's files one by one, since a user may put others beside them, such as Combine's results."""
    if hasattr(task, "branch_outputs"):
        targets = [branch_output for _, branch_output in task.branch_outputs()]
    else:
        targets = task.output()

    paths = []
    for target in law.util.flatten([targets, task.results()]):
        if isinstance(target, storage.Folder):  # of a report, whose figures are not known in advance
            paths += _written_in(target)
        else:
            paths.append(relative_path(target))
    return paths


def needed_only_by(dropped: Sequence[Run], runs: Sequence[Run]) -> list[str]:
    """Return the files of the dropped runs that no other of `runs` needs."""
    kept = set()
    for run in runs:
        if run not in dropped:
            kept.update(run.needs)
    # Older entries name a task's whole folder, which stands for each file in it.
    partly_kept = {os.path.dirname(path) for path in kept}

    files = set()
    for run in dropped:
        for path in run.needs:
            is_needed = path in kept or path in partly_kept or os.path.dirname(path) in kept
            is_outside = path.startswith(os.pardir)  # a user's task may write anywhere
            if not is_needed and not is_outside:
                files.update(_files_meant_by(path))
    return sorted(files)


def remove(paths: Iterable[str]) -> None:
    """Remove these files, and the folders that they leave empty."""
    names_by_folder = defaultdict(set)
    for path in paths:
        folder, name = os.path.split(path)
        names_by_folder[folder].add(name)
    for folder, names in names_by_folder.items():
        outputs.remove(storage.folder(folder), names)


def _files_meant_by(path: str) -> list[str]:
    """Return the path itself, or for a task's folder TASK/FINGERPRINT the files that we have written there."""
    if path.count("/") == 1:
        folder = storage.folder(path)
        if folder.fs.isdir(folder.path):
            return _written_in(folder)
    return [path]


def _written_in(folder: storage.Folder) -> list[str]:
    present = set(folder.listdir())
    ours = outputs.dumped_in(folder) & present
    folder_path = relative_path(folder)
    if folder_path.startswith("Report/"):  # its figures have no checksums, but its indices name them
        for index_name in fnmatch.filter(ours, "figures_*.json"):
            for figure in outputs.output(folder, index_name, FigureIndex).load().figures:
                ours |= present & {f"{figure.file_stem}.{suffix}" for suffix in FORMATS}
    return [f"{folder_path}/{name}" for name in ours]
