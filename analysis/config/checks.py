"""The checks that span the sections of analysis.yaml."""

from typing import Any

from analysis.config.base import NAME, NAME_RULE, Key, Mistake
from analysis.config.classifier import External, Onnx
from analysis.config.expression import names_behind, parse
from analysis.config.inputs import (
    BUILT_IN_SELECTIONS,
    GENERATOR_WEIGHT,
    NO_SELECTION,
    EraDataset,
    Expressions,
    era_key,
    split_selection,
)
from analysis.config.mentions import channels_of_regions_and_factors, list_of, named_features, valid_features
from analysis.config.model import Analysis
from analysis.config.parameters import SCOPES, Scoped
from analysis.config.requirements import require_file, require_free_name, require_known
from analysis.errors import AnalysisError, suggestion


def check_analysis(config: Analysis) -> None:
    """Raise a `Mistake` for the first key that does not fit with the others."""
    _check_names(config)
    _check_eras(config)
    for dataset in config.all_datasets.values():
        _check_dataset(config, dataset)
    _check_processes(config)
    _check_classifier(config)
    _check_classifier_inputs(config)
    _check_selection(config)
    _check_weights(config)
    _check_parameters(config)


def _check_names(config: Analysis) -> None:
    """Check that every name that the user chose follows `NAME_RULE`."""
    keys: list[Key] = []
    for section in ("processes", "uncertainties", "normalisations", "eras"):
        for name in getattr(config, section):
            keys.append((section, name))
    for era_name, era in config.all_eras.items():
        for name in era.corrections:
            keys.append((*era_key(era_name), "corrections", name))
    if isinstance(config.selection, Expressions):
        for name in config.selection.channels:
            keys.append(("selection", "channels", name))

    for key in keys:
        if not NAME.fullmatch(str(key[-1])):
            raise Mistake(key, NAME_RULE)


def _check_eras(config: Analysis) -> None:
    """Check that every era has simulation, and that all eras or none have collision data."""
    for key in ("datasets", "luminosity"):
        if config.eras and getattr(config, key):
            raise Mistake((key,), f"with 'eras', each era has its own '{key}'; move this there")

    for name, era in config.all_eras.items():
        if all(entry.data for entry in era.datasets.values()):
            raise Mistake((*era_key(name), "datasets"), "there is no simulated dataset")
        require_file(config, (*era_key(name), "golden_json"), era.golden_json)

    eras_with_data = {dataset.era for dataset in config.all_datasets.values() if dataset.entry.data}
    for name in config.eras:
        if eras_with_data and name not in eras_with_data:
            raise Mistake(("eras", name, "datasets"), "this era has no collision data while others have")


def _check_dataset(config: Analysis, dataset: EraDataset) -> None:
    """Check that a dataset has files, that what it names exists, and that it can be normalised."""
    entry = dataset.entry
    if not entry.files:
        _require_demo(config, dataset)
    if not all(path.strip() for path in entry.files):
        raise Mistake((*dataset.key, "files"), "an entry is empty")

    era = config.all_eras[dataset.era]
    require_known((*dataset.key, "replaces"), entry.replaces, era.datasets, "dataset")
    if entry.process:
        require_known((*dataset.key, "process"), [entry.process], config.processes, "process")

    if entry.cross_section and not dataset.luminosity:
        owner = f"era {dataset.era!r}" if dataset.era else "analysis"
        raise Mistake((*dataset.key, "cross_section"), f"a cross section needs the {owner}'s 'luminosity', in 1/fb")


def _require_demo(config: Analysis, without_files: EraDataset) -> None:
    """Refuse a dataset without files, unless the simulator invents the events of all datasets."""
    if not config.simulation:
        raise Mistake(without_files.key, "the key 'files' is missing or empty")
    for name, dataset in config.all_datasets.items():
        if dataset.entry.files:
            cause = f"the demo's invented events cannot stand in for it beside the real files of {name!r}"
            raise Mistake(without_files.key, f"the key 'files' is missing or empty, and {cause}")


def _check_processes(config: Analysis) -> None:
    """Check that there are a signal and a background, and that every process has events or a ready histogram."""
    if config.simulation:
        whole = [name for name in config.processes if not any(name in bins for bins in config.truth_bins.values())]
        require_known(("simulation", "normalisations"), config.simulation.normalisations, whole, "process")
    if not config.signal_names:
        raise Mistake(("processes",), "there is no signal; mark a process with 'signal: true'")
    if len(config.signal_names) == len(config.processes):
        raise Mistake(("processes",), "there is no background; every process has 'signal: true'")

    supplied: set[str | None] = set()
    for dataset in config.all_datasets.values():
        if dataset.entry.process_column:  # its events may be of any process
            return
        supplied.update([dataset.entry.process, *dataset.truth_bins])
    for region in config.regions.values():
        for name in region.histograms:  # named PROCESS or ERA/PROCESS
            supplied.add(name.rpartition("/")[2])
    for name, process in config.processes.items():
        if name not in supplied and not process.abcd:
            raise Mistake(("processes", name), f"no dataset has 'process: {name}'")


def _check_classifier(config: Analysis) -> None:
    """Check that the classifier's files exist, and that one from elsewhere names its scores."""
    classifier = config.classifier
    file_key = "model" if isinstance(classifier, Onnx) else "kind"
    for file in classifier.files:
        require_file(config, ("classifier", file_key), str(file))

    if isinstance(classifier, External | Onnx):
        has_repeats = len(set(classifier.scores)) < len(classifier.scores)
        if has_repeats or not classifier.scores:
            raise Mistake(("classifier", "scores"), "name each score column once")


def _check_classifier_inputs(config: Analysis) -> None:
    """Check that the selection gives the features that the classifier needs, and none if it takes none."""
    selection = config.selection
    classifier = config.classifier
    has_features = isinstance(selection, Expressions) and bool(selection.features or selection.objects)
    if isinstance(classifier, External):
        if has_features:
            raise Mistake(("selection", "features"), "an external classifier takes no features, only its 'scores'")
        return

    if selection is None and classifier.gives_scores:
        cause = "the key 'selection' is missing: give vh_bb, my_file.py:my_function, or 'cuts' and 'features'"
        raise Mistake((), cause)
    if not isinstance(selection, Expressions):  # the features of a selection in Python show only when it runs
        return
    if classifier.gives_scores and not has_features:
        raise Mistake(("selection",), "the classifier needs 'features'; with fixed bins, say 'classifier: none'")

    sets = [*selection.objects, *selection.feature_sets, "all"]
    for key, name in named_features(config):
        if list_of(name) not in selection.objects:
            valid = valid_features(config, key, selection.features, sets)
            require_known(key, [name], valid, "feature or set")


def _check_selection(config: Analysis) -> None:
    if isinstance(config.selection, str):
        _check_python_selection(config, config.selection)
        return
    if config.selection_files:
        raise Mistake(("selection_files",), "only a selection in Python reads files of its own")
    selection = config.selection or NO_SELECTION
    _check_feature_sets(selection)
    _check_selection_options(config, selection)


def _check_python_selection(config: Analysis, selection: str) -> None:
    """Check that the selection is built in or in a file that exists, and that the files that it reads exist."""
    file_and_function = split_selection(selection)
    if file_and_function:
        require_file(config, ("selection",), file_and_function[0])
    elif selection not in BUILT_IN_SELECTIONS:
        hint = suggestion(selection, BUILT_IN_SELECTIONS) or "; give vh_bb, my_file.py:my_function, or 'cuts'"
        raise Mistake(("selection",), f"unknown selection {selection!r}{hint}")
    for path in config.selection_files:
        require_file(config, ("selection_files",), path)


def _check_feature_sets(selection: Expressions) -> None:
    known = [*selection.features, *selection.objects]
    for name, members in selection.feature_sets.items():
        outside_objects = [member for member in members if list_of(member) not in selection.objects]
        require_known(("selection", "feature_sets", name), outside_objects, known, "feature")


def _check_selection_options(config: Analysis, selection: Expressions) -> None:
    """Check that every option, at any level, replaces an entry of `define` by a valid expression."""
    options_at: dict[Key, dict[str, Any]] = {(): config.selection_options}
    for name, era in config.eras.items():
        options_at[era_key(name)] = era.selection_options
    for dataset in config.all_datasets.values():
        if not dataset.subtracted:
            options_at[dataset.key] = dataset.entry.selection_options

    for owner, options in options_at.items():
        for name, value in options.items():
            key = (*owner, "selection_options", name)
            require_known(key, [name], selection.define, "entry of selection.define")
            try:
                parse(str(value))
            except AnalysisError as error:
                raise Mistake(key, str(error)) from None


def _check_weights(config: Analysis) -> None:
    """Refuse a `weight` that would apply the generator's weight a second time."""
    selection = config.selection if isinstance(config.selection, Expressions) else NO_SELECTION
    for dataset in config.all_datasets.values():
        if not dataset.entry.cross_section:
            continue
        generator_weight = dataset.entry.generator_weight or GENERATOR_WEIGHT
        applied = {name.casefold() for name in names_behind(generator_weight, selection.define)}
        weight_at = {dataset.key: dataset.entry.weight, ("selection",): selection.weight}
        for key, weight in weight_at.items():
            used = names_behind(weight or "1", selection.define)
            for name in sorted(used):
                if name.casefold() in applied:
                    cause = f"with a 'cross_section', {name} is already applied; 'weight' holds only further factors"
                    raise Mistake((*key, "weight"), cause)


def _check_parameters(config: Analysis) -> None:
    """Check that no two parameters of the fit clash, and that each applies to something that exists."""
    for name in config.uncertainties:
        require_free_name(config, ("uncertainties", name), name)
    for name, factor in config.normalisations.items():
        check_scopes(config, ("normalisations", name), factor)
        for process in factor.processes:
            if config.processes[process].signal or config.processes[process].floating:
                cause = f"{process!r} is a signal or has 'floating: true', so it has a free factor already"
                raise Mistake(("normalisations", name, "processes"), cause)
        if name in config.processes and config.processes[name].floating:
            raise Mistake(("normalisations", name), f"the floating process {name!r} has a parameter of this name")
    for pattern, edit in config.nuisances.items():
        check_scopes(config, ("nuisances", pattern), edit)
        if edit.rename is not None and not NAME.fullmatch(edit.rename):
            raise Mistake(("nuisances", pattern, "rename"), NAME_RULE)
    for key, name in channels_of_regions_and_factors(config):
        _require_channel(config, key, name)


def check_scopes(config: Analysis, key: Key, entry: Scoped) -> None:
    """Raise a `Mistake` below the key if an entry names a process, a channel or an era that does not exist."""
    for scope in SCOPES:
        if getattr(entry, scope) == []:
            raise Mistake((*key, scope), "the list is empty; leave the key out to mean all")
    for below, scope, name in entry.mentions():
        if scope == "processes":
            require_known((*key, *below), [name], config.processes, "process")
        elif scope == "eras":
            require_known((*key, *below), [name], config.eras, "era")
        else:
            _require_channel(config, (*key, *below), name)


def _require_channel(config: Analysis, key: Key, name: str) -> None:
    if not isinstance(config.selection, str):  # the channels of a selection in Python show only when it runs
        require_known(key, [name], (config.selection or NO_SELECTION).channels, "channel")
