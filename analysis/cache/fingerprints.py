"""Fingerprints: short hashes that put into an output's path what the output depends on."""

import dataclasses
import functools
import json
from typing import Any

from pydantic import BaseModel

from analysis.cache.checksums import checksum
from analysis.cache.library_versions import minor_versions
from analysis.cache.reachable_code import reach

DIGITS = 16


def fingerprint(*parts: Any) -> str:
    """Return a hash of plain values, of sections of the configuration, and of objects that have a `fingerprint`.

    A frozen analysis stores hashes of plain values, so those must stay the same in every release.
    """
    return checksum(json.dumps(parts, default=_as_plain_value).encode())[:DIGITS]


@functools.cache
def code_fingerprint(*references: str, sentences: bool = True) -> str:
    """Return a fingerprint of the code that some names in `analysis` can reach, and of its numerical libraries.

    The text of an error counts only if that code catches errors and goes on, as it may then store the text.

    Args:
        references: Such as "analysis.steps.bins.cluster:fit_bins" or "analysis.events.objects".
        sentences: False leaves out all wording. That is for a task which takes only numbers from the code's result.
    """
    reached = reach(*references)
    stores_errors = any(name.definition.keeps_errors for name in reached)
    code: list[str] = []
    libraries: set[str] = set()
    for name in reached:
        code += [name.reference, name.definition.syntax, *name.data_files]
        if sentences:
            code.append(name.definition.sentences)
        if sentences and stores_errors:
            code.append(name.definition.messages)
        libraries |= name.libraries
    return fingerprint(code, minor_versions(libraries))


def _as_plain_value(part: Any) -> Any:
    """What stands in a fingerprint for an object that JSON does not know."""
    if "fingerprint" in dir(part):  # hasattr would hide an error in computing it
        found = part.fingerprint
        return found() if callable(found) else found
    if isinstance(part, BaseModel):
        return part.model_dump(mode="json"), _class_fingerprint(part)
    if dataclasses.is_dataclass(part) and not isinstance(part, type):
        values = {field.name: getattr(part, field.name) for field in dataclasses.fields(part)}
        return values, _class_fingerprint(part)
    if isinstance(part, set | frozenset):
        return sorted(part, key=str)
    if hasattr(part, "targets"):  # law's collections
        return part.targets
    return part.path if hasattr(part, "path") else str(part)


def _class_fingerprint(value: object) -> str:
    """A class's methods may compute more than its fields show."""
    return code_fingerprint(f"{type(value).__module__}:{type(value).__name__}")
