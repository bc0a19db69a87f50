"""What the checks of all sections ask of a name or a path."""

import os
from collections.abc import Collection, Iterable

from analysis.config.base import Key, Mistake, expanded
from analysis.config.model import Analysis
from analysis.config.scales import MU
from analysis.errors import suggestion

MC_STATISTICS = ("staterror", "mc_statistics_signal")  # how the names of the parameters for MC errors begin


def local_path(config: Analysis, path: str) -> str:
    """Return a path of the configuration as an absolute one, with `~` and variables expanded."""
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
            choices = f"; there are {', '.join(known)}" if known else "; there is none"
            hint = suggestion(name, known) or choices
            raise Mistake(key, f"unknown {what} {name!r}{hint}")


def require_file(config: Analysis, key: Key, path: str | None) -> None:
    """Raise a `Mistake` at the key if a path is given and is no file."""
    if path is None:
        return
    absolute = local_path(config, path)
    if os.path.isfile(absolute):
        return
    folder, name = os.path.split(absolute)
    neighbours = os.listdir(folder) if os.path.isdir(folder) else []
    raise Mistake(key, f"no file {absolute}{suggestion(name, neighbours)}")


def require_free_name(config: Analysis, key: Key, name: str) -> None:
    """Raise a `Mistake` at the key if the fit has its own parameter of this name."""
    is_normalisation = name.startswith("norm_") and name.removeprefix("norm_") in config.processes
    if name == MU or name.startswith(MC_STATISTICS) or is_normalisation:
        cause = "the fit has its own parameters: mu, norm_<process>, mc_statistics_signal, staterror...; rename this"
        raise Mistake(key, cause)
    if name in config.parameters:
        raise Mistake(key, "an entry of 'parameters' has this name too; rename one")
