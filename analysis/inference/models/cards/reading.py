"""A datacard and its shape files as a workspace. That of a large card is stored, so that it is read only once."""

import contextlib
import os
import secrets
from collections.abc import Mapping
from pathlib import Path

import pydantic_core

from analysis.cache.checksums import checksum, file_checksum
from analysis.cache.fingerprints import code_fingerprint, fingerprint
from analysis.errors import AnalysisError
from analysis.inference.models.cards.lines import card_content
from analysis.inference.models.cards.loading import with_histograms
from analysis.inference.models.cards.parser import parse_card
from analysis.inference.models.cards.shape_files import ShapeFinder
from analysis.inference.models.cards.statements import is_shape
from analysis.inference.models.cards.to_workspace import to_workspace
from analysis.inference.models.spec import Workspace
from analysis.support.garbage_collector import without_collection

LARGE_CARD = 5_000  # entries of shape lines; a card with fewer takes under a second to read


class DatacardFiles:
    """A card whose text is parsed and whose shape files are found. Its histograms are read only for the `workspace`.

    Attributes:
        fingerprint: Changes with any byte of these files, with the mass and the keywords, and with the code that reads
            them.
    """

    def __init__(self, path: str, mass: float | None = None, keywords: Mapping[str, str] | None = None) -> None:
        content = card_content(path)
        self._card = parse_card(content, path)
        self._finder = ShapeFinder(self._card, path, mass, keywords or {})
        self._checksums = {file: file_checksum(file) for file in self._finder.all_files()}
        options = [self._finder.mass, self._finder.keywords]
        code = code_fingerprint(f"{__name__}:DatacardFiles")
        self.fingerprint = fingerprint(checksum(content), list(self._checksums.values()), options, code)
        self._stored_name = f"{fingerprint(os.path.abspath(path), options)}.json"  # an edit replaces the stored file

    @without_collection()
    def workspace(self) -> Workspace:
        """Return the card's workspace."""
        shape_lines = [line for line in self._card.uncertainties if is_shape(line.kind)]
        if sum(len(line.entries) for line in shape_lines) < LARGE_CARD:
            return self._read()

        folder = os.environ.get("CLUSTERBIN_CACHE") or "~/.cache/clusterbin"
        stored = Path(os.path.expanduser(folder), "datacards", self._stored_name)
        with contextlib.suppress(OSError):
            first_line, _, content = stored.read_bytes().partition(b"\n")
            if first_line == self._seal(content):
                return pydantic_core.from_json(content)

        workspace = self._read()
        content = pydantic_core.to_json(workspace)
        _store(self._seal(content) + b"\n" + content, stored)
        return workspace

    def _read(self) -> Workspace:
        datacard = with_histograms(self._card, self._finder)
        for file, before in self._checksums.items():
            if file_checksum(file) != before:
                raise AnalysisError(f"{file} changed during this run; run again")
        return to_workspace(datacard)

    def _seal(self, content: bytes) -> bytes:
        """Return the first line of a stored workspace, which shows whether it is stale or damaged."""
        return f"{self.fingerprint} {checksum(content)}".encode()


def _store(content: bytes, path: Path) -> None:
    """Write a file whole or not at all. Where nothing can be written, the card is just read again next time."""
    partial = path.with_suffix(f".{secrets.token_hex(6)}.partial")
    with contextlib.suppress(OSError):
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            partial.write_bytes(content)
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
