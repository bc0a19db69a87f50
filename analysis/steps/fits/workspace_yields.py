"""The yields of any workspace, before and after the fit that blinding allows."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from analysis.config.regions import Kind
from analysis.inference.models.spec import Spec, Workspace, predicted_values, process_of, read_spec
from analysis.inference.results.compatibility import channels_with_signal
from analysis.records.workspace_results import WorkspaceYieldsRecord
from analysis.records.yields import BinnedYields, ChannelYields
from analysis.steps.fits.fit import FitInput
from analysis.steps.fits.totals import summarise_processes


def summarise_workspace(fitted: FitInput) -> WorkspaceYieldsRecord:
    """Return the yields of each process by region and by bin, with the data that may be shown.

    While blind, those are the data that the analysis of the configuration shows by itself, and none from any file.
    """
    workspace, signals, backgrounds = _with_signals_apart(fitted.edited())
    channels = _shown_channels(fitted, read_spec(workspace), signals + backgrounds)
    if fitted.has_no_observation:
        workspace = _with_control_data(workspace, channels)
    histograms = BinnedYields(
        method="",
        k=0,
        n_bins=0,
        n_merged=0,
        classes=[],
        processes=signals + backgrounds,
        blind=fitted.has_no_observation,
        warnings=[],
        channels=channels,
    )
    is_measurement = bool(predicted_values(workspace))
    summary = summarise_processes(histograms, workspace, signals, backgrounds, is_measurement)
    return fitted.record(
        WorkspaceYieldsRecord, summary=summary, signals=signals, backgrounds=backgrounds, warnings=summary.warnings
    )


def _with_signals_apart(workspace: Workspace) -> tuple[Workspace, list[str], list[str]]:
    """Return the workspace, its signals and its backgrounds.

    A process may be the signal of one channel and a background of another. As a signal it then gets another name.
    """
    spec = read_spec(workspace)
    signals_in = {}
    backgrounds = []
    for channel in spec.channels:
        scaled = [sample for sample in channel.samples if any(map(sample.is_scaled_by, spec.pois))]
        signals_in[channel.name] = {process_of(sample.name) for sample in scaled}
        processes = [process_of(sample.name) for sample in channel.samples]
        backgrounds += [process for process in processes if process not in signals_in[channel.name]]

    signals = []
    channels = []
    for entry in workspace["channels"]:
        samples = []
        for sample in entry["samples"]:
            name = sample["name"]
            if process_of(name) in signals_in[entry["name"]]:
                if process_of(name) in backgrounds:
                    name = f"signal {name}"
                signals.append(process_of(name))
            samples.append(sample | {"name": name})
        channels.append(entry | {"samples": samples})
    return workspace | {"channels": channels}, list(dict.fromkeys(signals)), list(dict.fromkeys(backgrounds))


def _shown_channels(fitted: FitInput, spec: Spec, processes: list[str]) -> dict[str, ChannelYields]:
    """Return the yields, the role, the region, the axis and the visible data of each channel."""
    origins = fitted.origins()
    has_signal = {name for poi in spec.pois for name in channels_with_signal(spec, poi)}
    channels = {}
    for channel in spec.channels:
        origin = origins[channel.name]
        if fitted.histograms and origin.is_ours:
            shown = fitted.histograms.channels[origin.name]
        else:
            kind: Kind = "signal" if channel.name in has_signal else "control"
            shown = ChannelYields(yields=[], variances=[], data=None, centres=[], kind=kind, learned=False)
        data = shown.data if fitted.has_no_observation else channel.counts.tolist()
        yields = np.zeros((len(processes), len(channel.counts)))
        for sample in channel.samples:
            yields[processes.index(process_of(sample.name))] += sample.nominal
        channels[channel.name] = replace(shown, yields=yields.tolist(), data=data, category=origin.region_in_fit)
    return channels


def _with_control_data(workspace: Workspace, channels: Mapping[str, ChannelYields]) -> Workspace:
    """Return the workspace with the collisions in our control regions, where a blind one may have Asimov data."""
    observations = []
    for observation in workspace["observations"]:
        shown = channels[observation["name"]]
        is_fitted = shown.kind == "control" and shown.data is not None
        observations.append(observation | {"data": shown.data} if is_fitted else observation)
    return workspace | {"observations": observations}
