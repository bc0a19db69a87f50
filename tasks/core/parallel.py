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
    """The worker of the present run or `luigi.build`, known as the listener to SIGUSR1; None outside of one."""
    return getattr(signal.getsignal(signal.SIGUSR1), "__self__", None)


def workers() -> int:
    return getattr(luigi_worker(), "worker_processes", None) or luigi.interface.core().workers


def parallel_map(function: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
    """Like `map`, on as many forked processes as --workers. The first error ends it."""
    count = min(workers(), len(items))
    if count <= 1:
        yield from map(function, items)
        return
    with ProcessPoolExecutor(count, multiprocessing.get_context("fork"), _start, (function, items)) as pool:
        try:
            yield from pool.map(_call, range(len(items)))
        except BrokenExecutor:
            raise AnalysisError("a worker was killed; if for memory, lower --workers or batch.chunk_size") from None


def _start(function: Callable[[Item], Result], items: Sequence[Item]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C ends the parent, which would complain of a dead worker
    _inherited.update(function=function, items=items)
    threading.Thread(target=_end_with_the_run, args=(os.getppid(),), daemon=True).start()


def _call(index: int) -> Any:
    return _inherited["function"](_inherited["items"][index])


def _end_with_the_run(parent: int) -> None:
    try:
        while os.getppid() == parent:
            os.kill(MAIN_PROCESS, 0)
            time.sleep(1)
    finally:
        os._exit(1)
