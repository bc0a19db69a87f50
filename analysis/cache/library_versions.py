"""The libraries whose version can change a number or a figure."""

import functools
from collections.abc import Iterable
from importlib import metadata

DISTRIBUTIONS = {"sklearn": "scikit-learn"} | {
    name: name
    for name in (
        *("awkward", "coffea", "correctionlib", "pyarrow", "uproot"),
        *("numba", "numpy", "onnxruntime", "pyhf", "scipy", "matplotlib", "mplhep"),
    )
}
"""By the name under which they are imported."""


@functools.cache
def _version(distribution: str) -> str:
    try:
        return metadata.version(distribution)
    except metadata.PackageNotFoundError:
        return "unknown"


def installed_versions() -> dict[str, str]:
    """Return the version of clusterbin and of each numerical library."""
    return {name: _version(name) for name in ("clusterbin", *DISTRIBUTIONS.values())}


def minor_versions(packages: Iterable[str]) -> dict[str, str]:
    """Return versions such as "2.4": a release that only mends faults is not worth running everything again.

    Args:
        packages: Top-level names of imports. Those that are no numerical library are left out.
    """
    versions = {}
    for package in sorted(DISTRIBUTIONS.keys() & packages):
        name = DISTRIBUTIONS[package]
        major_and_minor = _version(name).split(".")[:2]
        versions[name] = ".".join(major_and_minor)
    return versions
