"""Whether the uncertainties fit with each other and with the rest of the analysis."""

from collections.abc import Sequence
from pathlib import Path

from analysis.config import Analysis, load_config
from analysis.config.base import Mistake
from analysis.config.checks import check_scopes
from analysis.config.inputs import era_key
from analysis.errors import AnalysisError
from analysis.systematics.base import ShapeSystematic, Systematic
from analysis.systematics.implied import ScaleFactorVariation
from analysis.systematics.reading import listed_systematics, systematics_of
from analysis.systematics.weight_lists import WeightList


def load_analysis(path: str | Path, settings: Sequence[str] = ()) -> Analysis:
    """Return the configuration in an analysis.yaml, with the `settings` of --set, and check its uncertainties too."""
    config = load_config(path, settings)
    check_systematics(config)
    return config


def check_systematics(config: Analysis) -> None:
    """Raise an `AnalysisError` with the file and the line for the first mistake in the uncertainties."""
    listed = listed_systematics(config)
    try:
        for systematic in listed:
            check_scopes(config, ("uncertainties", systematic.name), systematic)
            systematic.check(config)
        _check_names(config)
        _check_followers(config, listed)
        _check_alternatives_are_used(config, listed)
    except Mistake as mistake:
        raise AnalysisError(f"{config.where(*mistake.key)}: {mistake}") from None


def _check_names(config: Analysis) -> None:
    """The members and the components of a list are numbered, and such a name may be another's already."""
    taken: set[str] = set()
    for systematic in systematics_of(config):
        if isinstance(systematic, ScaleFactorVariation):
            continue
        names = [systematic.name]
        if isinstance(systematic, WeightList) and not systematic.bin_by_bin:
            names += [f"{systematic.name}_{number}" for number in range(2, systematic.size + 1)]
        if twice := sorted(taken.intersection(names)):
            raise Mistake(("uncertainties", twice[0]), f"two uncertainties are named {twice[0]!r}; rename one")
        if systematic.key:  # a ready histogram may share the name of a source of the jets
            taken.update(names)


def _check_followers(config: Analysis, listed: list[Systematic]) -> None:
    """Refuse a scale factor's variation that has the name of an uncertainty with which it cannot move."""
    for systematic in listed:
        if isinstance(systematic, ShapeSystematic) and systematic.can_be_followed:
            continue
        for era_name, era in config.all_eras.items():
            for name, correction in era.corrections.items():
                if systematic.name in correction.variations:
                    key = (*era_key(era_name), "corrections", name, "variations", systematic.name)
                    cause = "an uncertainty has this name, and only a 'weight' or a 'shift' can be followed; rename one"
                    raise Mistake(key, cause)


def _check_alternatives_are_used(config: Analysis, listed: list[Systematic]) -> None:
    used = set()
    for systematic in listed:
        if isinstance(systematic, ShapeSystematic):
            for names in systematic.alternative_datasets().values():
                used.update(names)
    for dataset in config.all_datasets.values():
        if dataset.entry.replaces and dataset.own_name not in used:
            cause = f"no uncertainty has 'sample: {dataset.own_name}', so this dataset would have no effect"
            raise Mistake((*dataset.key, "replaces"), cause)
