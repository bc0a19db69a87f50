"""`clusterbin refresh`."""

from analysis.config.loader import load_config
from analysis.errors import AnalysisError
from analysis.events.readers.files import rucio_names
from analysis.storage.catalogue import RucioFile
from analysis.storage.pins import Pin
from tasks.core import terminal
from tasks.core.project import config_path


def refresh(config: str, keep_files: bool) -> None:
    """Ask Rucio again for every name in a configuration, and print how each pinned list has changed."""
    analysis = load_config(config_path(config))
    names = rucio_names(analysis)
    if not names:
        raise AnalysisError(f"{analysis.path}: no dataset has a name in Rucio among its 'files'")
    rows = []
    for name in names:
        pin = Pin(analysis.path.parent, name)
        before = _contents(pin.stored()) if pin.path.exists() else set()
        files = pin.refresh(keep_files)
        after = _contents(files)
        without_replica = sum(not file.replicas for file in files)
        rows.append([name, len(files), len(after - before), len(before - after), without_replica])
    terminal.show_table("Pinned lists", ["name", "files", "new", "gone", "without a replica"], rows)


def _contents(files: list[RucioFile]) -> set[tuple[str, int, str]]:
    """Return all that counts for a result. A file that has changed is one that has gone and a new one."""
    return {(file.name, file.size, file.adler32) for file in files}
