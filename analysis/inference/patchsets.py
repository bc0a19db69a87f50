"""Limits for every signal of a HEPData patchset: JSON patches to one background-only workspace."""

import functools
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from typing import Any

from analysis.errors import AnalysisError
from analysis.inference.limits import Limit, upper_limit
from analysis.inference.spec import Workspace

Mapper = Callable[[Callable[[Any], Any], Sequence[Any]], Iterable[Any]]


@dataclass(frozen=True)
class Patch:
    """One signal. `values` are its coordinates, such as masses, by the patchset's labels."""

    name: str
    values: dict[str, float | str]
    operations: list[dict[str, Any]]

    def apply(self, background: Workspace) -> Workspace:
        import jsonpatch

        try:
            return jsonpatch.apply_patch(background, self.operations)
        except (jsonpatch.JsonPatchException, jsonpatch.JsonPointerException) as error:
            raise AnalysisError(f"it does not fit the workspace: {str(error)[:200]}") from error


@dataclass(frozen=True)
class PatchLimit:
    """One row of the table.

    Args:
        name: Of the patch.
        values: Its coordinates, by the patchset's labels.
        limit: None if this signal has no limit.
        problem: Why not.
    """

    name: str
    values: dict[str, float | str]
    limit: Limit | None
    problem: str | None = None


def read_patchset(background: Workspace, patchset: dict[str, Any]) -> list[Patch]:
    """Checks the patchset's form, and by its digest that it was made for this workspace."""
    import pyhf

    try:
        checked = pyhf.PatchSet(patchset)
        checked.verify(background)
    except pyhf.exceptions.PatchSetVerificationError as error:
        raise AnalysisError("the patchset was made for another workspace: their digests differ") from error
    except (pyhf.exceptions.InvalidSpecification, pyhf.exceptions.InvalidPatchSet, AttributeError) as error:
        raise AnalysisError(f"this is no pyhf patchset: {' '.join(str(error).split())[:200]}") from error
    return [Patch(each.name, dict(zip(checked.labels, each.values, strict=True)), each.patch) for each in checked]


def patchset_limits(
    background: Workspace, patchset: dict[str, Any], workers: int | Mapper = 1, **options: Any
) -> list[PatchLimit]:
    """The upper limit for each signal, in the patchset's order. One without a limit does not stop the others.

    Args:
        background: The background-only pyhf workspace.
        patchset: Its patchset, as HEPData serves it.
        workers: The number of processes, or a function like `map` that shares out the work. It changes no result.
        options: For `upper_limit`, such as `calculator`.
    """
    patches, limit = read_patchset(background, patchset), functools.partial(_limit, background, options)
    if callable(workers):
        rows = list(workers(limit, patches))
    elif workers > 1:
        with ProcessPoolExecutor(min(workers, len(patches))) as pool:
            rows = list(pool.map(limit, patches))
    else:
        rows = [limit(patch) for patch in patches]
    if not any(row.limit for row in rows):
        raise AnalysisError(f"no patch has a limit; for {rows[0].name!r}, {rows[0].problem}")
    return rows


def _limit(background: Workspace, options: dict[str, Any], patch: Patch) -> PatchLimit:
    try:
        return PatchLimit(patch.name, patch.values, upper_limit(patch.apply(background), **options))
    except AnalysisError as error:
        return PatchLimit(patch.name, patch.values, None, str(error))
