"""A path means the same in an included file as when that file is used alone."""

import posixpath
import re
from typing import Any

PATH_KEYS = {"files", "file", "friends", "golden_json", "selection_files", "model", "frozen", "folder"}
CODE_KEYS = {"selection", "classifier", "kind", "method", "methods"}  # they may hold my_file.py:name
USERS_OWN = {"selection_options", "options"}  # their files are relative to the code that takes them
_NOT_RELATIVE = re.compile(r"[/~$]|\{folder\}|rucio:|\w+://")


def with_paths_from(content: Any, folder: str, key: str = "", in_histograms: bool = False) -> Any:
    """Return a piece of a configuration with `folder` put before each relative path in it.

    Args:
        content: The value at some key.
        folder: That of its file, as seen from the file that is run.
        key: The name of that key.
        in_histograms: Whether it lies below a key `histograms`, where every text is FILE:NAME.
    """
    if folder == "." or key in USERS_OWN:
        return content
    if isinstance(content, dict):
        in_histograms |= key == "histograms"
        return {name: with_paths_from(value, folder, name, in_histograms) for name, value in content.items()}
    if isinstance(content, list):
        return [with_paths_from(value, folder, key, in_histograms) for value in content]
    if not isinstance(content, str) or _NOT_RELATIVE.match(content):
        return content
    is_code = key in CODE_KEYS and ".py:" in content
    is_histogram = in_histograms and ":" in content
    if key in PATH_KEYS or is_code or is_histogram:
        return posixpath.join(folder, content)
    return content
