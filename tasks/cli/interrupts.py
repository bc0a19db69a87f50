"""End a command on Ctrl-C with one line, where Python would print a traceback for each of its processes."""

import os
import signal
import sys
from types import TracebackType

from tasks.core import terminal


def end_quietly() -> None:
    """Set this up for the present process and for the workers that it will fork.

    The workers end at once. If one leaves a temporary file, the next run of its task removes that.
    """
    usual_hook = sys.excepthook

    def report(kind: type[BaseException], error: BaseException, traceback: TracebackType | None) -> None:
        if isinstance(error, KeyboardInterrupt):
            terminal.report_interrupt()
        else:
            usual_hook(kind, error, traceback)

    sys.excepthook = report
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:  # a job in the background ignores it
        os.register_at_fork(after_in_child=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
