"""Users' text in the names of files, and numbers in sentences."""

import re


def safe_name(text: str) -> str:
    """Return a text as a harmless, readable part of a file name. It is not unique: add a number or a fingerprint."""
    return re.sub(r"[^A-Za-z0-9]+", "_", text).strip("_")[:60]


def counted(number: int, noun: str) -> str:
    """Return a number with its noun, which is given in the singular: "1 bin", "1,200 bins"."""
    return f"{number:,} {noun}" if number == 1 else f"{number:,} {noun}s"
