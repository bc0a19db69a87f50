"""Users' text in the names of files, and numbers in sentences."""

import re


def safe_name(text: str) -> str:
    """A harmless, readable part of a file name. It is not unique: add a number or a fingerprint.

    Args:
        text: Any text.
    """
    return re.sub(r"[^A-Za-z0-9]+", "_", text).strip("_")[:60]


def counted(number: int, noun: str) -> str:
    """Such as "1 bin" and "1,200 bins".

    Args:
        number: How many.
        noun: In the singular.
    """
    return f"{number:,} {noun}" if number == 1 else f"{number:,} {noun}s"
