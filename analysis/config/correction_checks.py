"""The checks of `corrections`, `jets` and `lookups` against the rest of analysis.yaml."""

import re

from analysis.config.base import NAME, NAME_RULE, Key, Mistake
from analysis.config.classifier import External
from analysis.config.corrections import Correction, Jets
from analysis.config.inputs import era_key
from analysis.config.jet_sources import jet_sources
from analysis.config.model import Analysis
from analysis.config.requirements import local_path, require_file, require_free_name, require_known
from analysis.config.stored_scores import may_compute_scores
from analysis.errors import AnalysisError


def check_corrections(config: Analysis) -> None:
    """Raise a `Mistake` for the first key that does not fit with the others."""
    # Each entry is checked where it is written: at the top level, which has no era's name, or in an era.
    for era, period in {"": config, **config.eras}.items():
        for name, lookup in period.lookups.items():
            key = (*era_key(era), "lookups", name)
            require_file(config, (*key, "file"), lookup.file)
            if not re.fullmatch(r"\w+", name):
                raise Mistake(key, "this name can hold only letters, digits and _")
        for name, correction in period.corrections.items():
            _check_correction(config, (*era_key(era), "corrections", name), name, correction)
        if period.jets:
            _check_jets(config, (*era_key(era), "jets"), period.jets)
    for era, period in config.all_eras.items():
        if period.jets:
            _check_jets_of_data(config, era, period.jets)
    _check_same_processes_in_all_eras(config)


def _check_parameter_name(config: Analysis, key: Key, name: str) -> None:
    require_free_name(config, key, name)
    if not NAME.fullmatch(name):
        raise Mistake(key, NAME_RULE)


def _check_correction(config: Analysis, key: Key, name: str, correction: Correction) -> None:
    require_file(config, (*key, "file"), correction.file)
    require_known((*key, "processes"), correction.processes, config.processes, "process")
    if correction.keep_yield:
        require_one_process_a_dataset(config, (*key, "keep_yield"))
    if correction.has_varied_input:
        _check_parameter_name(config, key, name)
        if name in config.uncertainties or name in correction.variations:
            raise Mistake(key, f"its variations are already an uncertainty named {name!r}; rename one of the two")
    for variation in correction.variations:
        _check_parameter_name(config, (*key, "variations", variation), variation)


def require_one_process_a_dataset(config: Analysis, key: Key) -> None:
    """Raise a `Mistake` at a `keep_yield` if any dataset holds several processes."""
    for dataset in config.all_datasets.values():
        if dataset.entry.process_column:
            cause = f"a yield is kept for each dataset, and {dataset.name!r} holds several processes"
            raise Mistake(key, f"{cause}; list its files once for each, with a 'cut'")


def _check_jets(config: Analysis, key: Key, jets: Jets) -> None:
    require_file(config, (*key, "file"), jets.file)
    try:
        names = list(jet_sources(local_path(config, jets.file), jets.sources))
    except AnalysisError as error:
        raise Mistake((*key, "sources"), str(error)) from None
    if jets.resolution and jets.resolution_uncertainty:
        names.append(jets.resolution_uncertainty)
    for name in names:
        _check_parameter_name(config, key, name)
        if name in config.uncertainties or names.count(name) > 1:
            raise Mistake(key, f"two uncertainties are named {name!r}; rename one")
    scores_are_stored = isinstance(config.classifier, External) and not may_compute_scores(config)
    if names and scores_are_stored and not jets.scores_unaffected:
        raise Mistake(
            key,
            "stored scores cannot follow the jets, so their uncertainties would be understated; shift the jets and "
            "the scores under 'uncertainties', or say 'scores_unaffected: true' if the scores do not depend on jets",
        )


def _check_jets_of_data(config: Analysis, era: str, jets: Jets) -> None:
    """Jets that are corrected anew in simulation but not in collisions would make the two disagree."""
    is_set_in_era = bool(era and config.eras[era].jets)
    key = (*era_key(era if is_set_in_era else ""), "jets")
    collisions = [dataset for dataset in config.all_datasets.values() if dataset.entry.is_collisions]
    uncorrected = [dataset.own_name for dataset in collisions if dataset.era == era]
    if isinstance(jets.data_correction, dict):
        names_in_all_eras = [dataset.own_name for dataset in collisions]
        require_known((*key, "data_correction"), jets.data_correction, names_in_all_eras, "dataset of collisions")
        uncorrected = [name for name in uncorrected if name not in jets.data_correction]
    elif jets.data_correction:
        uncorrected = []
    if uncorrected and (jets.correction or jets.data_correction):
        raise Mistake(key, f"the jets of the dataset {uncorrected[0]!r} need a 'data_correction' too")


def _check_same_processes_in_all_eras(config: Analysis) -> None:
    """A nuisance parameter has one list of processes, so the eras that share it must agree on that."""
    processes_in_first_era: dict[str, set[str]] = {}
    for era, period in config.all_eras.items():
        keys: dict[str, Key] = {}
        varied_processes: dict[str, set[str]] = {}
        for name, correction in period.corrections.items():
            is_set_in_era = bool(era) and name in config.eras[era].corrections
            for parameter in correction.uncertainties(name):
                keys[parameter] = (*era_key(era if is_set_in_era else ""), "corrections", name, "processes")
                varied_processes.setdefault(parameter, set()).update(correction.processes or config.processes)
        for parameter, processes in varied_processes.items():
            if processes_in_first_era.setdefault(parameter, processes) != processes:
                raise Mistake(keys[parameter], "corrections of one name must vary the same processes in every era")
