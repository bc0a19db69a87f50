"""The errors that a user can act on; the workflow prints them without a traceback."""

import difflib
from collections.abc import Iterable


class AnalysisError(ValueError):
    """Bad input or an impossible request. The message names the file, the key and the cause."""


def suggestion(name: str, known: Iterable[str]) -> str:
    """A clause to append to a message about an unknown name; empty if nothing is close."""
    by_lower_case = {candidate.lower(): candidate for candidate in known}
    close = difflib.get_close_matches(name.lower(), by_lower_case, n=3)
    return f"; did you mean {' or '.join(repr(by_lower_case[match]) for match in close)}?" if close else ""
