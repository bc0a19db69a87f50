"""Spares Python's search for reference cycles where there are none."""

import contextlib
import gc
from collections.abc import Iterator


@contextlib.contextmanager
def without_collection() -> Iterator[None]:
    """Switch off the garbage collector within a `with` block.

    A large workspace has a million lists, which the collector would walk again and again while they are made.
    """
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
