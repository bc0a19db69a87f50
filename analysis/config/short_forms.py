"""What the short forms of analysis.yaml stand for. All later code sees the long forms alone."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, TypeVar

from pydantic import BaseModel

from analysis.config.base import Mistake
from analysis.config.expression import names_in
from analysis.config.parameters import Normalisation
from analysis.config.regions import region_of
from analysis.config.scales import MU, ParameterOfInterest
from analysis.config.statistics import Process

if TYPE_CHECKING:
    from analysis.config.model import Analysis

Configuration = TypeVar("Configuration", bound="Analysis")


def in_long_forms(config: Configuration) -> Configuration:
    """Return the configuration with its short forms spelt out."""
    config = _with_mu(config)
    config = _with_truth_bins(config)
    if config.parameters and "measurement" not in config.plots.model_fields_set:
        config = config.model_copy(update={"plots": config.plots.model_copy(update={"measurement": True})})
    return _with_factors_of_bins(config)


def _with_mu(config: Configuration) -> Configuration:
    """Declare `mu` if a scale names it in the absence of `parameters`, and let it scale the signals without a scale."""
    parameters = config.parameters
    scales = [process.scale for process in config.processes.values() if process.scale]
    if not parameters and any(MU in names_in(scale) for scale in scales):
        parameters = {MU: ParameterOfInterest()}
    if MU not in parameters:
        return config

    processes = dict(config.processes)
    for name in config.signal_names:
        if processes[name].scale is None and not processes[name].differential:
            processes[name] = processes[name].model_copy(update={"scale": MU})
    return config.model_copy(update={"parameters": parameters, "processes": processes})


def _with_truth_bins(config: Configuration) -> Configuration:
    """Add a process and a parameter for each bin of a `differential`. The process itself keeps the events in no bin."""
    processes: dict[str, Process] = {}
    parameters = dict(config.parameters)
    parts: dict[str, list[str]] = {}
    for name, process in config.processes.items():
        if not process.differential:
            processes[name] = process
            continue
        label = process.label or name
        for truth_bin in process.differential.bins_of(name):
            if truth_bin.process in config.processes:
                raise Mistake(("processes", truth_bin.process), f"a bin of {name!r} has this name; rename this")
            in_words = f"{label} [{truth_bin.low:g}, {truth_bin.high:g})".replace("inf", "∞")
            processes[truth_bin.process] = Process(signal=True, scale=truth_bin.parameter, label=in_words)
            parameters.setdefault(truth_bin.parameter, ParameterOfInterest())
            parts.setdefault(name, []).append(truth_bin.process)
        processes[name] = process.model_copy(update={"label": f"{label}, in no bin"})
    if not parts:
        return config

    update = {"processes": processes, "parameters": parameters}
    for section in ("uncertainties", "nuisances", "corrections", "eras"):
        update[section] = _naming_parts(getattr(config, section), parts)
    return config.model_copy(update=update)


def _naming_parts(content: Any, parts: Mapping[str, list[str]], key: str = "") -> Any:
    """Return a piece of the configuration in which each key `processes` that names a process names its parts too."""
    if isinstance(content, BaseModel):
        update = {field: _naming_parts(value, parts, field) for field, value in content}
        return content.model_copy(update=update)
    if isinstance(content, dict):
        entries = {name: _naming_parts(value, parts, name) for name, value in content.items()}
        if key == "processes":  # as in the sizes of a rate
            for process in parts.keys() & entries.keys():
                entries = dict.fromkeys(parts[process], entries[process]) | entries
        return entries
    if key != "processes" or not content:
        return content
    named = list(content) if isinstance(content, list) else [content]
    for process in parts:
        if process in named:
            named += [part for part in parts[process] if part not in named]
    return named


def _with_factors_of_bins(config: Configuration) -> Configuration:
    """Add the `normalisations` for which a process's `transfer` or `abcd` is short."""
    added = {}
    for name, process in config.processes.items():
        channels_by_factor = {}
        if process.transfer:
            channels_by_factor[name] = process.transfer
        if abcd := process.abcd:
            # A = n t, B = n, C = m t and D = m, which is all that A / B = C / D allows.
            channels_by_factor[f"{name}_AB"] = [abcd.A, abcd.B]
            channels_by_factor[f"{name}_CD"] = [abcd.C, abcd.D]
            channels_by_factor[f"{name}_AC"] = [abcd.A, abcd.C]
        for factor, channels in channels_by_factor.items():
            # Where C has one bin, one ratio serves all the bins of A.
            per_bin = region_of(config.regions, channels[-1]).n_fixed_bins > 1
            added[factor] = Normalisation(processes=[name], channels=channels, split=["era"], per_bin=per_bin)

    for factor, entry in added.items():
        if config.normalisations.get(factor, entry) != entry:
            cause = f"the process {entry.processes[0]!r} has free factors of this name; rename this"
            raise Mistake(("normalisations", factor), cause)
    return config.model_copy(update={"normalisations": config.normalisations | added}) if added else config
