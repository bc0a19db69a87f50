"""How our tasks fit into luigi and into the process that runs them. Nothing here happens on import."""

import contextlib
import functools
import logging
import os
from collections.abc import Iterator, Sequence
from typing import Any

import luigi

from tasks.core import terminal
from tasks.core.parallel import luigi_worker
from tasks.core.project import load_project

MAX_DEFAULT_WORKERS = 4
THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")


@functools.cache
def configure_luigi() -> None:
    """Let tasks run with no scheduler and no law.cfg. Anything in law.cfg wins."""
    defaults = {
        ("core", "local_scheduler"): True,
        ("core", "no_lock"): True,  # writes are atomic, and luigi's lock folder belongs to its first user
        ("core", "log_level"): "WARNING",
        ("core", "workers"): min(_usable_cores(), MAX_DEFAULT_WORKERS),
        ("worker", "check_unfulfilled_deps"): False,  # would list every input again before each branch
        ("worker", "wait_interval"): 0.2,
        ("worker", "wait_jitter"): 0,
    }
    config = luigi.configuration.get_config()
    for (section, option), value in defaults.items():
        if not config.has_option(section, option):
            config.set(section, option, str(value))
    logging.getLogger("luigi-interface").addFilter(terminal.without_traceback)


def _usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):  # macOS lacks it
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


_hidden_tasks: list[Any] = []


def hide_unnamed_tasks(base: type, arguments: Sequence[str]) -> None:
    """Hide from luigi the tasks that the user has not named.

    luigi builds the options of every task nine times over, which would be half of a finished run's time.

    Args:
        base: Its subclasses are hidden from luigi's registry, until `reveal_tasks`.
        arguments: The command line. A task that it names stays.
    """
    subclasses: list[Any] = base.__subclasses__()
    for task in subclasses:
        is_named = any(task.__name__ in argument for argument in arguments)
        if vars(task).get("_visible_in_registry") and not is_named:
            task._visible_in_registry = False
            _hidden_tasks.append(task)
        hide_unnamed_tasks(task, arguments)


def reveal_tasks() -> None:
    """Undo `hide_unnamed_tasks` once there is work, since luigi looks up by name the tasks that another yields."""
    while _hidden_tasks:
        _hidden_tasks.pop()._visible_in_registry = True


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
    """Run this block on one thread. Sums depend on the number of threads, and must be the same on every machine."""
    from threadpoolctl import threadpool_limits

    with loading_with_one_thread(), threadpool_limits(1):
        yield


@functools.lru_cache(maxsize=1)
def _build_of(worker: object) -> object:
    """Return the token of this worker's build. For a new worker, first forget all that the last build has found."""
    load_project.cache_clear()
    luigi.task_register.Register.clear_instance_cache()
    terminal.forget_error()
    return object()


def current_build() -> object:
    """Return a token for the present call of `luigi.build`, or None on the command line, where there is only one.

    Each call reads the configuration and looks at the files anew.
    """
    if luigi.cmdline_parser.CmdlineParser.get_instance():
        return None
    return _build_of(luigi_worker() or object())  # outside of a build, each call starts anew
