"""How our tasks fit into luigi and into the process that runs them. Nothing here happens on import."""

import contextlib
import functools
import logging
import os
from collections.abc import Iterator, Sequence
from typing import Any

import luigi

from tasks import terminal
from tasks.parallel import luigi_worker
from tasks.project import load_project

MAX_DEFAULT_WORKERS = 4
THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")


@functools.cache
def configure_luigi() -> None:
    """Let tasks run with no scheduler and no law.cfg. Anything in law.cfg wins."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    defaults = {
        ("core", "local_scheduler"): True,
        ("core", "no_lock"): True,  # writes are atomic, and luigi's lock folder belongs to its first user
        ("core", "log_level"): "WARNING",
        ("core", "workers"): min(cores, MAX_DEFAULT_WORKERS),
        ("worker", "check_unfulfilled_deps"): False,  # would list every input again before each branch
        ("worker", "wait_interval"): 0.2,
        ("worker", "wait_jitter"): 0,
    }
    config = luigi.configuration.get_config()
    for (section, option), value in defaults.items():
        if not config.has_option(section, option):
            config.set(section, option, str(value))
    logging.getLogger("luigi-interface").addFilter(terminal.without_traceback)


_hidden: list[Any] = []


def hide_unnamed_tasks(base: type, arguments: Sequence[str]) -> None:
    """luigi builds the options of every task nine times over, which would be half of a finished run's time.

    Args:
        base: Its subclasses are hidden from luigi's registry, until `reveal_tasks`.
        arguments: The command line. A task that it names stays.
    """
    subclasses: list[Any] = base.__subclasses__()
    for task in subclasses:
        if vars(task).get("_visible_in_registry") and not any(task.__name__ in each for each in arguments):
            task._visible_in_registry = False
            _hidden.append(task)
        hide_unnamed_tasks(task, arguments)


def reveal_tasks() -> None:
    """Once there is work: luigi looks up by name the tasks that a running one yields."""
    while _hidden:
        _hidden.pop()._visible_in_registry = True


@contextlib.contextmanager
def loading_with_one_thread() -> Iterator[None]:
    """Numerical libraries that are loaded in this block start no threads of their own."""
    before = {name: os.environ[name] for name in THREAD_VARIABLES if name in os.environ}
    os.environ.update(dict.fromkeys(THREAD_VARIABLES, "1"))
    try:
        yield
    finally:
        for name in THREAD_VARIABLES:
            del os.environ[name]
        os.environ.update(before)


@contextlib.contextmanager
def one_thread() -> Iterator[None]:
    """Sums depend on the number of threads; with one thread a task, every machine gives the same numbers."""
    from threadpoolctl import threadpool_limits

    with loading_with_one_thread(), threadpool_limits(1):
        yield


@functools.lru_cache(maxsize=1)
def _build(worker: object) -> object:
    load_project.cache_clear()
    luigi.task_register.Register.clear_instance_cache()
    terminal.forget_error()
    return object()


def current_build() -> object:
    """Stands for one call of `luigi.build`, each of which reads the configuration and looks at the files anew.

    None on the command line, where there is only one.
    """
    if luigi.cmdline_parser.CmdlineParser.get_instance():
        return None
    return _build(luigi_worker() or object())
