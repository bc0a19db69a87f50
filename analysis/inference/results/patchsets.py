"""Limits for every signal of a HEPData patchset: JSON patches to one background-only workspace."""

import copy
import functools
import json
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from typing import Any

from analysis.errors import AnalysisError
from analysis.inference.models.spec import Workspace
from analysis.inference.results.limits import Limit, upper_limit

Mapper = Callable[[Callable[[Any], Any], Sequence[Any]], Iterable[Any]]
MAX_COPIED_BYTES = 2_000_000  # of JSON, beyond one copy of the whole workspace


@dataclass(frozen=True)
class Patch:
    """One signal. `values` are its coordinates, such as masses, by the patchset's labels."""

    name: str
    values: dict[str, float | str]
    operations: list[dict[str, Any]]

    def apply(self, background: Workspace) -> Workspace:
        """Return a copy of the background-only workspace with this signal in it."""
        import jsonpatch

        try:
            return self._patched(background)
        except (jsonpatch.JsonPatchException, jsonpatch.JsonPointerException, LookupError, TypeError) as error:
            raise AnalysisError(f"it does not fit the workspace: {str(error)[:200]}") from error
        except RecursionError as error:
            raise AnalysisError("it nests its values too deeply") from error

    def _patched(self, background: Workspace) -> Workspace:
        """Only `copy` can add more than the patch itself holds: each one may double the workspace."""
        import jsonpatch

        content = json.dumps(background)
        workspace = json.loads(content)
        bytes_left = len(content) + MAX_COPIED_BYTES
        for number, operation in enumerate(copy.deepcopy(self.operations), 1):
            if operation["op"] == "copy":
                source = jsonpatch.JsonPointer(operation["from"]).resolve(workspace)
                bytes_left -= len(json.dumps(source))
                if bytes_left < 0:
                    raise AnalysisError(
                        f"by its operation {number}, it has copied {MAX_COPIED_BYTES / 1e6:g} MB more than the whole "
                        "workspace holds"
                    )
            workspace = jsonpatch.apply_patch(workspace, [operation], in_place=True)
        return workspace


@dataclass(frozen=True)
class PatchLimit:
    """One row of the table.

    Args:
        name: The name of the patch.
        values: Its coordinates, by the patchset's labels.
        limit: None if this signal has no limit.
        problem: Why it has none.
    """

    name: str
    values: dict[str, float | str]
    limit: Limit | None
    problem: str | None = None


def read_patchset(background: Workspace, patchset: dict[str, Any]) -> list[Patch]:
    """Return the patches, after checking their form and that they were made for this workspace."""
    import jsonpatch
    import pyhf

    malformed = (
        pyhf.exceptions.InvalidSpecification,
        pyhf.exceptions.InvalidPatchSet,
        jsonpatch.JsonPatchException,
        jsonpatch.JsonPointerException,
        AttributeError,
    )
    try:
        checked = pyhf.PatchSet(patchset)
        checked.verify(background)
    except pyhf.exceptions.PatchSetVerificationError as error:
        raise AnalysisError("the patchset was made for another workspace: their digests differ") from error
    except malformed as error:
        cause = " ".join(str(error).split())
        raise AnalysisError(f"this is no pyhf patchset: {cause[:200]}") from error

    patches = []
    for patch in checked:
        coordinates = dict(zip(checked.labels, patch.values, strict=True))
        patches.append(Patch(patch.name, coordinates, patch.patch))
    return patches


def patchset_limits(
    background: Workspace, patchset: dict[str, Any], workers: int | Mapper = 1, **options: Any
) -> list[PatchLimit]:
    """Return the upper limit for each signal, in the patchset's order. One without a limit does not stop the others.

    Args:
        background: The background-only pyhf workspace.
        patchset: Its patchset, as HEPData serves it.
        workers: The number of processes, or a function like `map` that shares out the work. It changes no result.
        options: For `upper_limit`, such as `calculator`.
    """
    patches = read_patchset(background, patchset)
    limit = functools.partial(_limit, background, options)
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
