"""Randomness that follows an event, whatever the file order or the chunking."""

import zlib

import numpy as np
from numpy.typing import ArrayLike, NDArray


def mix(values: ArrayLike) -> NDArray[np.uint64]:
    """Return the values after SplitMix64's finaliser, a bijection of 64-bit integers whose output looks random."""
    state = np.atleast_1d(values).astype(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
    state = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ (state >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return state ^ (state >> np.uint64(31))


def salt(purpose: str) -> NDArray[np.uint64]:
    """Return the integer that makes the numbers for one purpose independent of all others."""
    return mix(zlib.crc32(purpose.encode()))


def uniform(event_id: ArrayLike, purpose: str) -> NDArray[np.float64]:
    """Return a number in [0, 1) for each event. The numbers for different purposes are independent."""
    salted = np.asarray(event_id, dtype=np.uint64) ^ salt(purpose)
    return (mix(salted) >> np.uint64(11)) * 2.0**-53  # the upper 53 bits, which a float holds exactly
