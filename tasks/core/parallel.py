"""Many small calls on all workers. luigi needs milliseconds a task, and more the more tasks there are."""

import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from typing import Any, TypeVar

import luigi

from analysis.errors import AnalysisError
from tasks.core.terminal import MAIN_PROCESS

Item = TypeVar("Item")
Result = TypeVar("Result")
_inherited: dict[str, Any] = {}


def luigi_worker() -> Any:
    """Return the worker of the present run or `luigi.build`, or None outside of one."""
    handler = signal.getsignal(signal.SIGUSR1)  # luigi sets a method of its worker here, and shows it nowhere else
    return getattr(handler, "__self__", None)


def workers() -> int:
    """Return the number of processes that this run may use."""
    of_running_worker = getattr(luigi_worker(), "worker_processes", None)
    return of_running_worker or luigi.interface.core().workers


def parallel_map(function: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
    """Yield what `map` would, from as many forked processes as --workers. The first error ends it."""
    n_processes = min(workers(), len(items))
    if n_processes <= 1:
        yield from map(function, items)
        return
    # The processes inherit the function and the items, so only indices and results need to be pickled.
    fork = multiprocessing.get_context("fork")
    with ProcessPoolExecutor(n_processes, fork, initializer=_start, initargs=(function, items)) as pool:
        try:
            yield from pool.map(_call, range(len(items)))
        except BrokenExecutor:
            raise AnalysisError("a worker was killed; if for memory, lower --workers or batch.chunk_size") from None


def _start(function: Callable[[Item], Result], items: Sequence[Item]) -> None:
    """Prepare a newly forked process."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C ends the parent, which would complain of a dead worker
    _inherited.update(function=function, items=items)
    threading.Thread(target=_end_with_the_run, args=(os.getppid(),), daemon=True).start()


def _call(index: int) -> Any:
    item = _inherited["items"][index]
    return _inherited["function"](item)


def _end_with_the_run(parent: int) -> None:
    """End this process once its parent or the run's main process is gone."""
    try:
        while os.getppid() == parent:
            os.kill(MAIN_PROCESS, 0)  # sends nothing, but raises if there is no such process
            time.sleep(1)
    finally:
        os._exit(1)
