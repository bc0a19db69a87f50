"""Keeps the products of matrices on one thread."""

import contextlib
from collections.abc import Iterator
from functools import cache

from threadpoolctl import ThreadpoolController


@contextlib.contextmanager
def on_one_thread() -> Iterator[None]:
    """Give the linear algebra one thread within a `with` block, or within a function that this decorates.

    A fit makes thousands of small products. On a busy machine each would wait for its slowest thread, and the fit
    would take twenty times as long.
    """
    with _libraries().limit(limits=1, user_api="blas"):
        yield


@cache
def _libraries() -> ThreadpoolController:
    """Finding them takes longer than a small fit."""
    return ThreadpoolController()
