"""What the user sees: progress lines, result tables, and one message for a mistake."""

import contextlib
import logging
import multiprocessing
import os
import signal
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence

from analysis.errors import AnalysisError

ERROR_PREFIX = "error: "
PROGRESS_SECONDS = 10
MAIN_PROCESS = os.getpid()
_first_error = multiprocessing.Lock()  # shared with the forked workers


def say(message: str) -> None:
    sys.stdout.write(message + "\n")  # in one piece, since workers share the terminal
    sys.stdout.flush()


def show_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    from rich.box import SIMPLE_HEAD
    from rich.console import Console
    from rich.table import Column, Table

    columns = [Column(name, justify="right" if i else "left", overflow="fold") for i, name in enumerate(header)]
    table = Table(*columns, box=SIMPLE_HEAD)
    for row in rows:
        table.add_row(*(f"{cell:.4g}" if isinstance(cell, float) else str(cell) for cell in row))
    say("\n" + title)
    Console(markup=False, emoji=False, highlight=False, width=None if sys.stdout.isatty() else 160).print(table)


def progress(label: str) -> Callable[..., None]:
    """A callback that takes the fraction done and perhaps of what, and prints it now and then."""
    last = time.monotonic()

    def report(fraction: float, of_what: str = "") -> None:
        nonlocal last
        if time.monotonic() - last > PROGRESS_SECONDS:
            last = time.monotonic()
            say(f"  {label}: {fraction:.0%} {of_what}".rstrip())

    return report


def report_error(error: BaseException) -> None:
    """Print only the run's first error: parallel branches tend to fail for one and the same reason."""
    if _first_error.acquire(block=False):
        print(f"{ERROR_PREFIX}{error}", file=sys.stderr, flush=True)


def forget_error() -> None:
    _first_error.acquire(block=False)
    _first_error.release()


def stop_scheduling() -> None:
    """Ask luigi to finish the running tasks and start no more."""
    if callable(signal.getsignal(signal.SIGUSR1)) and MAIN_PROCESS in (os.getpid(), os.getppid()):
        os.kill(MAIN_PROCESS, signal.SIGUSR1)


@contextlib.contextmanager
def exit_on_error() -> Iterator[None]:
    """For the scheduling phase, where luigi would wrap the message in a traceback."""
    try:
        yield
    except AnalysisError as error:
        report_error(error)
        raise SystemExit(1) from None


def without_traceback(record: logging.LogRecord) -> bool:
    """A filter for luigi's log, which turns a user's mistake into its one message."""
    error = record.exc_info[1] if record.exc_info else None
    if isinstance(error, AnalysisError):
        report_error(error)
    return not isinstance(error, AnalysisError | SystemExit)
