"""The file of --nuisances: a section `nuisances` for workspaces and datacards."""

from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

from analysis.config.base import NAME, NAME_RULE, Mistake, Names, OneOrMore
from analysis.config.document import locate, read_document
from analysis.config.loader import validated_section
from analysis.config.parameters import NuisanceEdit
from analysis.errors import AnalysisError


class WorkspaceEdit(NuisanceEdit):
    """An entry of `nuisances` that can also tell the analyses of a combination apart."""

    analyses: Names | None = None
    split: Annotated[list[Literal["analysis", "era", "channel", "process"]], OneOrMore] = []  # type: ignore[assignment]


class PlacedEdit(NamedTuple):
    """An edit, the pattern of the parameters that it changes, and where it was written, for messages."""

    pattern: str
    edit: WorkspaceEdit
    where: str


def read_edits(file: str) -> list[PlacedEdit]:
    """Return the entries of the section `nuisances` of a YAML file, in their order. Other sections are not read."""
    document = read_document(Path(file))
    content, places = document.content, document.places
    section = content.get("nuisances") if isinstance(content, dict) else None
    if not isinstance(section, dict):
        raise AnalysisError(
            f"{file}: expected the key 'nuisances:', with entries such as \"jes_*\": {{split: channel}}"
        )
    edits = []
    for pattern, entry in section.items():
        key = ("nuisances", str(pattern))
        try:
            edits.append(PlacedEdit(str(pattern), checked_edit(entry), locate(Path(file), places, key)))
        except Mistake as mistake:
            raise AnalysisError(f"{locate(Path(file), places, (*key, *mistake.key))}: {mistake}") from None
    return edits


def checked_edit(entry: Any) -> WorkspaceEdit:
    """Return one entry as an edit, or raise a `Mistake`."""
    edit = validated_section(WorkspaceEdit, entry)
    if edit.rename is not None and not NAME.fullmatch(edit.rename):
        raise Mistake(("rename",), NAME_RULE)
    return edit
