"""The section `cross_sections`, which gives each dataset's cross section once for all eras."""

from typing import Any

from pydantic import TypeAdapter, ValidationError

from analysis.config.base import Mistake, Positive
from analysis.errors import suggestion


def with_shared_cross_sections(content: Any) -> Any:
    """Return what analysis.yaml holds, with the `cross_sections` written into the datasets of their names.

    Whatever has the wrong form is left as it is, for its own section to refuse.
    """
    if not (isinstance(content, dict) and isinstance(content.get("cross_sections"), dict)):
        return content
    try:
        shared = TypeAdapter(dict[str, Positive]).validate_python(content["cross_sections"])
    except ValidationError as failure:
        name = failure.errors()[0]["loc"][0]
        raise Mistake(("cross_sections", name), "expected a cross section in pb, above 0") from None

    content = _with_own_datasets(content, shared)
    eras = _section(content, "eras")
    if eras:
        content = content | {"eras": {name: _with_own_datasets(era, shared) for name, era in eras.items()}}
    _refuse_misspelt(shared, [content, *_section(content, "eras").values()])
    return content


def _section(content: Any, key: str) -> dict[str, Any]:
    section = content.get(key) if isinstance(content, dict) else None
    return section if isinstance(section, dict) else {}


def _lacks_one(dataset: Any) -> bool:
    """Return whether a dataset is simulated and has no cross section of its own."""
    if not isinstance(dataset, dict):
        return False
    return not ("cross_section" in dataset or dataset.get("data") or dataset.get("from_data"))


def _with_own_datasets(era: Any, shared: dict[str, float]) -> Any:
    """Return an era, or the top level, with the cross sections in its datasets."""
    datasets = dict(_section(era, "datasets"))
    if not datasets:
        return era
    for name in shared.keys() & datasets.keys():
        dataset = {} if datasets[name] is None else datasets[name]
        if _lacks_one(dataset):
            datasets[name] = dataset | {"cross_section": shared[name]}
    return era | {"datasets": datasets}


def _refuse_misspelt(shared: dict[str, float], eras: list[Any]) -> None:
    """A table may list more datasets than one analysis uses, but not a near miss of one that is left without."""
    names: set[str] = set()
    left_without = []
    for era in eras:
        for name, dataset in _section(era, "datasets").items():
            names.add(name)
            if _lacks_one(dataset):
                left_without.append(name)
    for name in sorted(shared.keys() - names):
        if hint := suggestion(name, left_without):
            raise Mistake(("cross_sections", name), f"no dataset has this name{hint}")
