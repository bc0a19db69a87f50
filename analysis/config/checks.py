"""The checks that span the sections of analysis.yaml."""

from analysis.config.base import NAME, NAME_RULE, Key, Mistake
from analysis.config.classifier import External, Onnx
from analysis.config.expression import names_behind, parse
from analysis.config.inputs import (
    BUILT_IN_SELECTIONS,
    GENERATOR_WEIGHT,
    NO_SELECTION,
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
    for check in (_names, _eras, _datasets, _processes, _selection, _weights, _parameters):
        check(config)


def _names(config: Analysis) -> None:
    keys: list[Key] = [
        (section, name)
        for section in ("processes", "uncertainties", "normalisations", "eras")
        for name in getattr(config, section)
    ]
    keys += [(*era_key(era), "corrections", name) for era, each in config.all_eras.items() for name in each.corrections]
    if isinstance(config.selection, Expressions):
        keys += [("selection", "channels", name) for name in config.selection.channels]
    for key in keys:
        if not NAME.fullmatch(str(key[-1])):
            raise Mistake(key, NAME_RULE)


def _eras(config: Analysis) -> None:
    for key in ("datasets", "luminosity"):
        if config.eras and getattr(config, key):
            raise Mistake((key,), f"with 'eras', each era has its own '{key}'; move this there")
    for name, era in config.all_eras.items():
        if all(dataset.data for dataset in era.datasets.values()):
            raise Mistake((*era_key(name), "datasets"), "there is no simulated dataset")
        require_file(config, (*era_key(name), "golden_json"), era.golden_json)
    with_data = {source.era for source in config.all_datasets.values() if source.entry.data}
    for name in config.eras:
        if with_data and name not in with_data:
            raise Mistake(("eras", name, "datasets"), "this era has no collision data while others have")


def _datasets(config: Analysis) -> None:
    real = [name for name, source in config.all_datasets.items() if source.entry.files]
    for source in config.all_datasets.values():
        dataset = source.entry
        if not dataset.files and not config.simulation:
            raise Mistake(source.key, "the key 'files' is missing or empty")
        if not dataset.files and real:
            cause = f"the demo's invented events cannot stand in for it beside the real files of {real[0]!r}"
            raise Mistake(source.key, f"the key 'files' is missing or empty, and {cause}")
        if not all(entry.strip() for entry in dataset.files):
            raise Mistake((*source.key, "files"), "an entry is empty")
        require_known((*source.key, "replaces"), dataset.replaces, config.all_eras[source.era].datasets, "dataset")
        if dataset.process:
            require_known((*source.key, "process"), [dataset.process], config.processes, "process")
        if dataset.cross_section and not source.luminosity:
            owner = f"era {source.era!r}" if source.era else "analysis"
            raise Mistake((*source.key, "cross_section"), f"a cross section needs the {owner}'s 'luminosity', in 1/fb")


def _processes(config: Analysis) -> None:
    if config.simulation:
        require_known(("simulation", "normalisations"), config.simulation.normalisations, config.processes, "process")
    if not any(process.signal for process in config.processes.values()):
        raise Mistake(("processes",), "there is no signal; mark a process with 'signal: true'")
    if all(process.signal for process in config.processes.values()):
        raise Mistake(("processes",), "there is no background; every process has 'signal: true'")
    datasets = [source.entry for source in config.all_datasets.values()]
    ready = {name.rpartition("/")[2] for region in config.regions.values() for name in region.histograms}
    for name in config.processes:
        if name not in ready and not any(dataset.process == name or dataset.process_column for dataset in datasets):
            raise Mistake(("processes", name), f"no dataset has 'process: {name}'")


def _selection(config: Analysis) -> None:
    selection, classifier = config.selection, config.classifier
    for file in classifier.files:
        require_file(config, ("classifier", "model" if isinstance(classifier, Onnx) else "kind"), str(file))
    if isinstance(classifier, External | Onnx) and len(set(classifier.scores)) < max(len(classifier.scores), 1):
        raise Mistake(("classifier", "scores"), "name each score column once")
    if isinstance(classifier, External):
        if isinstance(selection, Expressions) and (selection.features or selection.objects):
            raise Mistake(("selection", "features"), "an external classifier takes no features, only its 'scores'")
    elif selection is None and classifier.gives_scores:
        raise Mistake(
            (), "the key 'selection' is missing: give vh_bb, my_file.py:my_function, or 'cuts' and 'features'"
        )
    elif isinstance(selection, Expressions):
        if not selection.features and not selection.objects and classifier.gives_scores:
            raise Mistake(("selection",), "the classifier needs 'features'; with fixed bins, say 'classifier: none'")
        sets = [*selection.objects, *selection.feature_sets, "all"]
        for key, name in named_features(config):
            if list_of(name) not in selection.objects:
                require_known(key, [name], valid_features(config, key, selection.features, sets), "feature or set")
    if isinstance(selection, str):
        if parts := split_selection(selection):
            require_file(config, ("selection",), parts[0])
        elif selection not in BUILT_IN_SELECTIONS:
            hint = suggestion(selection, BUILT_IN_SELECTIONS) or "; give vh_bb, my_file.py:my_function, or 'cuts'"
            raise Mistake(("selection",), f"unknown selection {selection!r}{hint}")
        for path in config.selection_files:
            require_file(config, ("selection_files",), path)
    elif config.selection_files:
        raise Mistake(("selection_files",), "only a selection in Python reads files of its own")
    else:
        _expressions(config, selection or NO_SELECTION)


def _expressions(config: Analysis, selection: Expressions) -> None:
    for name, members in selection.feature_sets.items():
        plain = [member for member in members if list_of(member) not in selection.objects]
        require_known(("selection", "feature_sets", name), plain, [*selection.features, *selection.objects], "feature")
    options = {era_key(era): each.selection_options for era, each in {"": config, **config.eras}.items()}
    options |= {each.key: each.entry.selection_options for each in config.all_datasets.values() if not each.subtracted}
    for owner, own_options in options.items():
        for name, value in own_options.items():
            key = (*owner, "selection_options", name)
            require_known(key, [name], selection.define, "entry of selection.define")
            try:
                parse(str(value))
            except AnalysisError as error:
                raise Mistake(key, str(error)) from None


def _weights(config: Analysis) -> None:
    selection = config.selection if isinstance(config.selection, Expressions) else NO_SELECTION
    for source in config.all_datasets.values():
        if not source.entry.cross_section:
            continue
        generator = source.entry.generator_weight or GENERATOR_WEIGHT
        applied = {name.casefold() for name in names_behind(generator, selection.define)}
        for key, weight in ((source.key, source.entry.weight), (("selection",), selection.weight)):
            for name in sorted(names_behind(weight or "1", selection.define)):
                if name.casefold() in applied:
                    cause = f"with a 'cross_section', {name} is already applied; 'weight' holds only further factors"
                    raise Mistake((*key, "weight"), cause)


def _parameters(config: Analysis) -> None:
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
