"""Short hashes that put into an output's path what the output depends on."""

import hashlib
import json
import re
from typing import Any


def fingerprint(*parts: Any) -> str:
    """Parts are JSON values or sections of the configuration."""
    text = json.dumps(parts, default=lambda section: section.model_dump(mode="json"))
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def safe_name(text: str) -> str:
    """Users' text as a harmless, readable part of a file name. Not unique: add a fingerprint."""
    return re.sub(r"[^A-Za-z0-9]+", "_", text).strip("_")[:60]
