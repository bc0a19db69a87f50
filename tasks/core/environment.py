"""One message where another package hides one that we need, instead of an obscure error later."""

import importlib.util
import os
import sys
import sysconfig
from pathlib import Path

LIBRARIES = (
    *("awkward", "coffea", "correctionlib", "law", "luigi", "matplotlib", "mplhep", "numba", "numpy"),
    *("pyarrow", "pydantic", "pyhf", "scipy", "sklearn", "uproot"),
)


def refuse_shadows() -> None:
    """End the program if Python would import another `analysis` than ours, or another copy of a library."""
    _refuse_other_analysis()
    _refuse_other_libraries()


def _refuse_other_analysis() -> None:
    """law's own example has a package `analysis` too."""
    spec = importlib.util.find_spec("analysis")
    if spec is None:
        return
    locations = list(spec.submodule_search_locations or [str(spec.origin)])  # a package's folders, or a single file
    found = Path(locations[0])
    ours = Path(__file__).resolve().parents[2] / "analysis"
    if found.resolve() != ours:
        sys.exit(f"error: {found} hides clusterbin's package 'analysis'; rename it, or take its folder off PYTHONPATH")


def _refuse_other_libraries() -> None:
    """An LCG view puts its libraries on PYTHONPATH."""
    installed = Path(sysconfig.get_path("purelib")).resolve()
    for entry in filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep)):
        folder = Path(entry).resolve()
        if folder == installed:  # later entries can hide nothing
            break
        for name in LIBRARIES:
            if (folder / name / "__init__.py").exists() and (installed / name).exists():
                sys.exit(
                    f"error: {folder / name} hides the {name} that was installed with clusterbin; "
                    "run `unset PYTHONPATH`, as `source setup.sh` does"
                )
