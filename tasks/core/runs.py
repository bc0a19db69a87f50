"""The list of results in an output folder: `law run` adds to it, and `clusterbin runs`, `diff` and `clean` read it."""

import contextlib
import os
import zlib
from collections.abc import Iterable
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import law
from luigi.cmdline_parser import CmdlineParser

import analysis
from analysis.cache.fingerprints import fingerprint
from analysis.cache.library_versions import installed_versions
from analysis.records.runs import Intervals, Run
from tasks.core import outputs, run_files, storage
from tasks.core.run_history import is_last_answer, with_request, with_tag

if TYPE_CHECKING:
    from tasks.base import Task

RUNS = "runs"
NEWEST_REPORT = "newest_report"
REPORT_PAGE = "report.html"
ID_LENGTH = 8
WHERE_TO_RUN = ("config", "workflow", "effective_workflow")


def note(task: "Task") -> None:
    """Enter a finished task that the user has asked for."""
    if not task.results():
        return
    now = datetime.now().astimezone().isoformat()
    request = _request(task)
    entry = _entry(task.fingerprint[:ID_LENGTH])
    known = entry.load() if entry.exists() else None

    run = known or _describe(task, now)
    if request and (known is None or _lacks_request(known, request)):
        run = with_request(run, request, now)
    if task.tag:
        run = with_tag(run, task.tag, now)
    if run != known:
        entry.dump(run)

    main_result = _main_result(task)
    if main_result.basename == REPORT_PAGE:
        _link_as_newest(main_result)


def all_runs() -> list[Run]:
    """Return the entered results, from the oldest to the newest."""
    folder = storage.folder(RUNS)
    if not folder.exists():
        return []
    run_ids = [name.removesuffix(".json") for name in folder.listdir() if name.endswith(".json")]
    runs = [_entry(run_id).load() for run_id in run_ids]
    return sorted(runs, key=lambda run: datetime.fromisoformat(run.date))


def forget(run: Run) -> None:
    """Take a result off the list."""
    outputs.remove(storage.folder(RUNS), [_entry(run.id).basename])


def _entry(run_id: str) -> outputs.Output:
    return outputs.output(storage.folder(RUNS), f"{run_id}.json", Run)


def _request(task: "Task") -> str | None:
    """Hash what the user has asked for: the command, and what tells this analysis from others but outlasts an edit.

    The fit of a foreign workspace has no request, since nothing says that a newer file is the same analysis.
    """
    if getattr(task, "workspace", ""):
        return None
    parameters = task.to_str_params(only_significant=True)
    options = {name: value for name, value in parameters.items() if name not in WHERE_TO_RUN}
    command = [os.getcwd(), task.title, options, _options_of_earlier_tasks()]

    config = task.project.config
    signals = sorted(name for name, process in config.processes.items() if process.signal)
    files = {name: source.entry.files for name, source in config.all_datasets.items()}
    return fingerprint(command, os.path.realpath(config.path), config.name, signals, files)


def _lacks_request(known: Run, request: str) -> bool:
    """Whoever goes back to an earlier configuration wants its result kept, and not the one that has superseded it."""
    if not known.requests:  # such an entry may stand for other analyses too, and so must never become superseded
        return False
    return not is_last_answer(known, request, all_runs())


def _options_of_earlier_tasks() -> dict[str, Any]:
    """Return those such as --SampleEvents-max-events, which start with a capital."""
    arguments = vars(CmdlineParser.get_instance().known_args)
    return {name: value for name, value in sorted(arguments.items()) if name[0].isupper() and value}


def _describe(task: "Task", date: str) -> Run:
    """Return the record of a finished task: its result, and all that went into it."""
    lineage = _lineage(task, seen=set())
    limit_task = _nearest("ComputeLimit", task, lineage)
    limit = limit_task.output().load() if limit_task else None
    histograms_task = _nearest("BuildHistograms", task, lineage)

    needs = set()
    for step in lineage:
        needs.update(run_files.stored_by(step))

    settings, inputs, layers, users_code = {}, {}, {}, {}
    users_files = set()
    if workspace := getattr(task, "workspace", ""):
        name, blind = str(workspace), None
    else:
        project, config = task.project, task.project.config
        name = config.name if "name" in config.model_fields_set else config.path.name
        blind = _is_blind(task, lineage)
        settings = config.model_dump(mode="json")
        layers = {"include": config.layers.included, "--set": list(config.layers.settings)}
        for path in project.used_files():
            if path.suffix == ".py":
                users_code[os.path.relpath(path, config.path.parent)] = path.read_text("utf-8", errors="replace")
            else:
                users_files.add(path)
        for source, files in project.found_files.items():
            checksum = fingerprint([file.identity for file in files])[:ID_LENGTH]
            inputs[source] = f"{len(files)} files, {checksum}"

    return Run(
        id=task.fingerprint[:ID_LENGTH],
        name=name,
        task=task.title,
        date=date,
        tag="",
        blind=blind,
        expected=limit.expected[2] if limit else None,
        observed=limit.observed if limit else None,
        yields=_total_yields(histograms_task) if histograms_task else {},
        settings=settings,
        code=_source_checksums(users_files) | installed_versions(),
        inputs=inputs,
        result=run_files.relative_path(_main_result(task)),
        needs=sorted(needs),
        expected_intervals=_intervals(lineage, observed=False),
        observed_intervals=_intervals(lineage, observed=True),
        layers=layers,
        users_code=users_code,
    )


def _lineage(task: "Task", seen: set[str]) -> list["Task"]:
    """Return the task and all that it rests on, each before its own requirements."""
    if task.task_id in seen:
        return []
    seen.add(task.task_id)
    lineage = [task] if task.complete() else []  # an earlier step may have been removed by hand
    for required in law.util.flatten(type(task).requires(task)):
        lineage += _lineage(required, seen)
    return lineage


def _nearest(family: str, task: "Task", lineage: list["Task"]) -> "Task | None":
    """Return the first task of a family in the lineage that is about the same hypothesis as `task`."""
    hypothesis = getattr(task, "hypothesis", "")
    for step in lineage:
        if step.task_family == family and getattr(step, "hypothesis", "") == hypothesis:
            return step
    return None


def _intervals(lineage: list["Task"], observed: bool) -> dict[str, Intervals]:
    """Return the intervals of the first measurement in the lineage that is of the data, or else of Asimov data."""
    for step in lineage:
        if step.task_family != "MeasureParameters":
            continue
        measurement = step.output().load()
        if measurement.is_observed == observed:
            intervals = {}
            for name, parameter in measurement.parameters.items():
                intervals[name] = Intervals(parameter.value, parameter.interval_68, parameter.interval_95)
            return intervals
    return {}


def _is_blind(task: "Task", lineage: list["Task"]) -> bool | None:
    """A user's task without --unblind may still require an unblinded one."""
    if any(getattr(step, "unblind", False) for step in lineage):
        return False
    return True if hasattr(task, "unblind") else None


def _total_yields(histograms_task: "Task") -> dict[str, float]:
    histograms = histograms_task.output()["histograms"].load()
    totals = dict.fromkeys(histograms.processes, 0.0)
    for channel in histograms.channels.values():
        for process, yields in zip(histograms.processes, channel.yields, strict=True):
            totals[process] += sum(yields)
    return totals


def _main_result(task: "Task") -> Any:
    pages = [target for target in task.results() if target.basename == REPORT_PAGE]
    return pages[0] if pages else task.results()[0]


def _source_checksums(users_files: Iterable[Path]) -> dict[str, str]:
    root = Path(analysis.__file__).parents[1]
    files = {str(path): path for path in users_files}
    for package in ("analysis", "tasks"):
        for path in (root / package).rglob("*.py"):
            files[str(path.relative_to(root))] = path
    return {name: f"{zlib.crc32(path.read_bytes()):08x}" for name, path in sorted(files.items())}


def _link_as_newest(page: outputs.Output) -> None:
    if not isinstance(page, law.LocalFileTarget):  # grid storage has no links
        storage.write(storage.file(storage.folder(NEWEST_REPORT), page.basename), page.read())
        return
    link = Path(storage.output_location(), NEWEST_REPORT)
    report_folder = os.path.dirname(run_files.relative_path(page))
    with contextlib.suppress(OSError):  # a finished report is shown in a folder that one may only read, too
        link.unlink(missing_ok=True)
        link.symlink_to(report_folder)
