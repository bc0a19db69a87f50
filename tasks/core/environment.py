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
    """law's own example has a package `analysis` too, and an LCG view puts its libraries on PYTHONPATH."""
    ours, spec = Path(__file__).resolve().parents[2] / "analysis", importlib.util.find_spec("analysis")
    found = Path(next(iter(spec.submodule_search_locations or [str(spec.origin)]))) if spec else ours
    if found.resolve() != ours:
        sys.exit(f"error: {found} hides clusterbin's package 'analysis'; rename it, or take its folder off PYTHONPATH")

    installed = Path(sysconfig.get_path("purelib")).resolve()
    for folder in [Path(each).resolve() for each in os.environ.get("PYTHONPATH", "").split(os.pathsep) if each]:
        if folder == installed:
            break
        for name in LIBRARIES:
            if (folder / name / "__init__.py").exists() and (installed / name).exists():
                sys.exit(
                    f"error: {folder / name} hides the {name} that was installed with clusterbin; "
                    "run `unset PYTHONPATH`, as `source setup.sh` does"
                )
