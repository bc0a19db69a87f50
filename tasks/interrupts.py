"""End a command on Ctrl-C with one line, where Python would print a traceback for each of its processes."""

import os
import signal
import sys
from types import FrameType, TracebackType

from tasks import terminal


def end_quietly() -> None:
    """Set this up for the present process and for the workers that it will fork.

    The interrupt still unwinds as an exception, so that a file that is being written is removed.
    """
    usual_hook = sys.excepthook

    def report(kind: type[BaseException], error: BaseException, traceback: TracebackType | None) -> None:
        if isinstance(error, KeyboardInterrupt):
            terminal.report_interrupt()
        else:
            usual_hook(kind, error, traceback)

    sys.excepthook = report
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:  # a job in the background ignores it
        os.register_at_fork(after_in_child=lambda: signal.signal(signal.SIGINT, _end_worker))


def _end_worker(number: int, frame: FrameType | None) -> None:
    """multiprocessing prints the traceback of every exception but this one."""
    raise SystemExit(128 + number)
