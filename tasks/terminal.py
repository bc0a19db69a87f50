"""What the user sees: progress lines, result tables, and one message for a mistake."""

import contextlib
import logging
import multiprocessing
import os
import shutil
import signal
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from decimal import Decimal

from analysis.errors import AnalysisError

ERROR_PREFIX = "error: "
ERASE_LINE = "\r\x1b[K"
STATUS_SECONDS, LOG_SECONDS = 0.2, 60  # between two reports of progress
_START = time.monotonic()
MAIN_PROCESS = os.getpid()
_first_error = multiprocessing.Lock()  # shared with the forked workers


def is_verbose() -> bool:
    """Whether every task and branch gets a line, with its time."""
    return bool(os.environ.get("CLUSTERBIN_VERBOSE"))


def say(message: str) -> None:
    """Print lines that stay."""
    _write(f"{ERASE_LINE if sys.stdout.isatty() else ''}{message}\n")


def detail(message: str) -> None:
    """Print a line that only a verbose run shows."""
    if is_verbose():
        say(message)


def status(message: str) -> None:
    """On a terminal, show what is running in one line that the next output replaces."""
    if sys.stdout.isatty():
        minutes, seconds = divmod(int(time.monotonic() - _START), 60)
        _write(ERASE_LINE + f"[{minutes}:{seconds:02}] {message}"[: shutil.get_terminal_size().columns - 1])


def step(message: str) -> None:
    """Progress: the status on a terminal, and a line in a log."""
    (status if sys.stdout.isatty() and not is_verbose() else say)(message)


def _write(text: str) -> None:
    sys.stdout.write(text)  # in one piece, since workers share the terminal
    sys.stdout.flush()


def _cell(value: object, largest: float) -> str:
    """Four significant digits, with no exponent in the usual range. What vanishes beside its row is rounding."""
    if not isinstance(value, float):
        return str(value)
    if abs(value) <= 1e-9 * largest:
        return "0"
    return format(Decimal(f"{value:.4g}"), ",f") if 1e-6 <= abs(value) < 1e12 else f"{value:.4g}"


def show_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a table under its title, with its numbers rounded."""
    from rich.box import SIMPLE_HEAD
    from rich.console import Console
    from rich.table import Column, Table

    columns = [Column(name, justify="right" if i else "left", overflow="fold") for i, name in enumerate(header)]
    table = Table(*columns, box=SIMPLE_HEAD)
    for row in rows:
        largest = max((abs(cell) for cell in row if isinstance(cell, float)), default=0.0)
        table.add_row(*(_cell(cell, largest) for cell in row))
    say("\n" + title)
    Console(markup=False, emoji=False, highlight=False, width=None if sys.stdout.isatty() else 220).print(table)


def progress(label: str) -> Callable[..., None]:
    """A callback that takes the fraction done and perhaps of what, and prints it now and then."""
    last = time.monotonic()

    def report(fraction: float, of_what: str = "") -> None:
        nonlocal last
        if time.monotonic() - last > (STATUS_SECONDS if sys.stdout.isatty() else LOG_SECONDS):
            last = time.monotonic()
            step(f"{label}: {fraction:.0%} {of_what}".rstrip())

    return report


def report_error(error: BaseException) -> None:
    """Print only the run's first error: parallel branches tend to fail for one and the same reason."""
    if _first_error.acquire(block=False):
        _write(ERASE_LINE if sys.stdout.isatty() else "")
        print(f"{ERROR_PREFIX}{error}", file=sys.stderr, flush=True)


def forget_error() -> None:
    """Let the next run in this process report an error again."""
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


@contextlib.contextmanager
def warning_on_error(consequence: str) -> Iterator[None]:
    """For what a finished result can do without."""
    try:
        yield
    except AnalysisError as error:
        say(f"warning: {consequence}: {error}")


def without_traceback(record: logging.LogRecord) -> bool:
    """A filter for luigi's log, which turns a user's mistake into its one message."""
    error = record.exc_info[1] if record.exc_info else None
    if isinstance(error, AnalysisError):
        report_error(error)
    return not isinstance(error, AnalysisError | SystemExit)
