"""Says how far a long piece of work is, and how much time is left. Short work stays silent."""

import contextlib
import sys
import time
from collections.abc import Callable, Collection, Iterator
from contextvars import ContextVar
from typing import NamedTuple, TypeVar

Item = TypeVar("Item")


def _print_to_stderr(line: str) -> None:
    print(line, file=sys.stderr, flush=True)


class Display(NamedTuple):
    """What is called with each line of progress, and the seconds before the first line."""

    show: Callable[[str], None] = _print_to_stderr
    seconds: float = 10.0


_display: ContextVar[Display | None] = ContextVar("display", default=None)


@contextlib.contextmanager
def shown_on(display: Display) -> Iterator[None]:
    """Send the progress of all work that starts within this block to a display."""
    token = _display.set(display)
    try:
        yield
    finally:
        _display.reset(token)


class Progress:
    """Make one where the work starts, and call it as often as you like with the fraction that is done."""

    def __init__(self, display: Display | None = None) -> None:
        self.display = display or _display.get() or Display()
        self.start = time.monotonic()
        self.next_line = self.display.seconds  # since the start

    def __call__(self, fraction: float, of_what: str = "") -> None:
        """Show a line such as "40% of the scan, about 30 s left", if one is due."""
        elapsed = time.monotonic() - self.start
        if elapsed < self.next_line or fraction >= 1:
            return
        # The lines become rarer, so that hours of work do not fill a log.
        self.next_line = elapsed + self.display.seconds * (1 + elapsed / 120)
        line = f"{fraction:.0%} {of_what}".rstrip()
        if fraction > 0:
            line += f", about {_duration(elapsed * (1 - fraction) / fraction)} left"
        self.display.show(line)


def with_progress(items: Collection[Item], of_what: str) -> Iterator[Item]:
    """Yield the items of a loop whose rounds take about equally long, and show its progress."""
    progress = Progress()
    for done, item in enumerate(items, 1):
        yield item
        progress(done / len(items), of_what)


def _duration(seconds: float) -> str:
    if seconds < 90:
        return f"{max(seconds, 1):.0f} s"
    if seconds < 90 * 60:
        return f"{seconds / 60:.0f} min"
    return f"{seconds / 3600:.1f} h"
