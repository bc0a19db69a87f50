"""What the user sees: progress lines, result tables, and one message for a mistake."""

import contextlib
import logging
import math
import multiprocessing
import os
import shutil
import signal
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal

from analysis.errors import AnalysisError
from analysis.support.progress import Display, Progress

ERROR_PREFIX = "error: "
ERASE_LINE = "\r\x1b[K"
STATUS_SECONDS = 1  # before a report of progress on a terminal
LOG_SECONDS = 10  # and in a log
LOG_WIDTH = 220  # of a table in a log
_START = time.monotonic()
MAIN_PROCESS = os.getpid()
_first_error = multiprocessing.Lock()  # shared with the forked workers


def is_verbose() -> bool:
    """Return whether every task and branch gets a line, with its time."""
    return bool(os.environ.get("CLUSTERBIN_VERBOSE"))


def say(message: str) -> None:
    """Print lines that stay."""
    erase = ERASE_LINE if sys.stdout.isatty() else ""
    _write(f"{erase}{message}\n")


def detail(message: str) -> None:
    """Print a line that only a verbose run shows."""
    if is_verbose():
        say(message)


def status(message: str) -> None:
    """On a terminal, show what is running in one line that the next output replaces."""
    if sys.stdout.isatty():
        minutes, seconds = divmod(int(time.monotonic() - _START), 60)
        line = f"[{minutes}:{seconds:02}] {message}"
        width = shutil.get_terminal_size().columns - 1  # a line that wraps could not be erased
        _write(ERASE_LINE + line[:width])


def step(message: str) -> None:
    """Show progress: as the status on a terminal, and as a line in a log."""
    if sys.stdout.isatty() and not is_verbose():
        status(message)
    else:
        say(message)


def _erase_status() -> None:
    if sys.stdout.isatty():
        _write(ERASE_LINE)


def _write(text: str) -> None:
    sys.stdout.write(text)  # in one piece, since workers share the terminal
    sys.stdout.flush()


def _cell(value: object, largest: float) -> str:
    """Write a number with four significant digits. `largest` is the largest magnitude in its row."""
    if not isinstance(value, float):
        return str(value)
    if value == math.inf:
        return "unbounded"
    if abs(value) <= 1e-9 * largest:  # only rounding has kept it from zero
        return "0"
    rounded = f"{value:.4g}"
    if 1e-6 <= abs(value) < 1e12:
        return format(Decimal(rounded), ",f")  # without an exponent
    return rounded


def show_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a table under its title, with its numbers rounded."""
    from rich.box import SIMPLE_HEAD
    from rich.console import Console
    from rich.table import Table

    table = Table(box=SIMPLE_HEAD)
    for index, name in enumerate(header):
        table.add_column(name, justify="left" if index == 0 else "right", overflow="fold")
    for row in rows:
        magnitudes = [abs(cell) for cell in row if isinstance(cell, float) and math.isfinite(cell)]
        largest = max(magnitudes, default=0.0)
        table.add_row(*(_cell(cell, largest) for cell in row))

    say("\n" + title)
    width = None if sys.stdout.isatty() else LOG_WIDTH
    Console(markup=False, emoji=False, highlight=False, width=width).print(table)


def display(label: str) -> Display:
    """Return the display that shows lines of progress after a label."""
    seconds = STATUS_SECONDS if sys.stdout.isatty() else LOG_SECONDS
    return Display(lambda line: step(f"{label}: {line}"), seconds)


def progress(label: str) -> Progress:
    """Return a callback that takes the fraction done, and perhaps of what, and prints it now and then."""
    return Progress(display(label))


def report_error(error: BaseException) -> None:
    """Print only the run's first error: parallel branches tend to fail for one and the same reason."""
    if _first_error.acquire(block=False):
        _erase_status()
        print(f"{ERROR_PREFIX}{error}", file=sys.stderr, flush=True)


def report_interrupt() -> None:
    """Say that the user has stopped the run."""
    _erase_status()
    print("Interrupted. What was finished is kept.", file=sys.stderr, flush=True)


def forget_error() -> None:
    """Let the next run in this process report an error again."""
    _first_error.acquire(block=False)
    _first_error.release()


def stop_scheduling() -> None:
    """Ask luigi to finish the running tasks and start no more."""
    luigi_listens = callable(signal.getsignal(signal.SIGUSR1))
    main_process_lives = MAIN_PROCESS in (os.getpid(), os.getppid())
    if luigi_listens and main_process_lives:
        os.kill(MAIN_PROCESS, signal.SIGUSR1)


@contextlib.contextmanager
def exit_on_error() -> Iterator[None]:
    """Print an error and exit. This is for the scheduling phase, where luigi would wrap it in a traceback."""
    try:
        yield
    except AnalysisError as error:
        report_error(error)
        raise SystemExit(1) from None


@contextlib.contextmanager
def warning_on_error(consequence: str) -> Iterator[None]:
    """Print an error as a warning and go on. This is for what a finished result can do without."""
    try:
        yield
    except AnalysisError as error:
        say(f"warning: {consequence}: {error}")


def without_traceback(record: logging.LogRecord) -> bool:
    """Return whether luigi may log a record. A user's mistake gets its one message printed instead."""
    error = record.exc_info[1] if record.exc_info else None
    if isinstance(error, AnalysisError):
        report_error(error)
    return not isinstance(error, AnalysisError | SystemExit)
