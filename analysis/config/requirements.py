"""What the checks of all sections ask of a name or a path."""

import os
from collections.abc import Collection, Iterable

from analysis.config.base import Key, Mistake, expanded
from analysis.config.model import Analysis
from analysis.errors import suggestion


def local_path(config: Analysis, path: str) -> str:
    """A path of the configuration as an absolute one, with `~` and variables expanded."""
    return os.path.realpath(config.path.parent / expanded(path))


def require_known(key: Key, names: Iterable[str] | None, known: Collection[str], what: str) -> None:
    """Raise a `Mistake` for a name that is not known, with the nearest that is.

    Args:
        key: Where the names stand.
        names: The names.
        known: The valid ones.
        what: What they name.
    """
    for name in names or ():
        if name not in known:
            hint = suggestion(name, known) or (f"; there are {', '.join(known)}" if known else "; there is none")
            raise Mistake(key, f"unknown {what} {name!r}{hint}")


def require_file(config: Analysis, key: Key, path: str | None) -> None:
    """Raise a `Mistake` at the key if a path is given and is no file."""
    if path is not None and not os.path.isfile(whole := local_path(config, path)):
        folder, name = os.path.split(whole)
        raise Mistake(key, f"no file {whole}{suggestion(name, os.listdir(folder) if os.path.isdir(folder) else [])}")


def require_free_name(config: Analysis, key: Key, name: str) -> None:
    """Raise a `Mistake` at the key if the fit has its own parameter of this name."""
    if (
        name == "mu"
        or name.startswith(("staterror", "mc_statistics_signal"))
        or name in (f"norm_{process}" for process in config.processes)
    ):
        raise Mistake(
            key,
            "the fit has its own parameters: mu, norm_<process>, mc_statistics_signal, staterror...; rename this",
        )
