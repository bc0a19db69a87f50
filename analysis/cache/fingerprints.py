"""Short hashes that put into an output's path what the output depends on."""

import hashlib
import json
from typing import Any

from pydantic import BaseModel

from analysis.cache.library_versions import minor_versions
from analysis.cache.reachable_code import reach
from analysis.cache.user_code import UserCode


def fingerprint(*parts: Any) -> str:
    """Parts are plain values, sections of the configuration, a user's code, or have a fingerprint themselves."""
    return hashlib.sha256(json.dumps(parts, default=_plain).encode()).hexdigest()[:16]


def code_fingerprint(*references: str) -> str:
    """Of the code that these names in `analysis` can reach, and of the numerical libraries that it uses."""
    reached = reach(*references)
    return fingerprint(reached.digest, minor_versions(reached.libraries))


def _plain(part: Any) -> Any:
    if isinstance(part, UserCode):
        return part.fingerprint(), code_fingerprint(*part.own_modules)
    if isinstance(part, BaseModel):  # its methods may compute more than its fields show
        return part.model_dump(mode="json"), reach(f"{type(part).__module__}:{type(part).__name__}").digest
    if "fingerprint" in dir(part):  # hasattr would hide an error in computing it
        return part.fingerprint
    if hasattr(part, "targets"):  # law's collections
        return part.targets
    return part.path if hasattr(part, "path") else str(part)
