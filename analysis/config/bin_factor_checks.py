"""The checks of free factors for single bins: `per_bin`, and the short forms `transfer` and `abcd`."""

from collections.abc import Sequence

from analysis.config.base import Key, Mistake
from analysis.config.inputs import has_data
from analysis.config.model import Analysis
from analysis.config.regions import region_of
from analysis.config.requirements import require_known
from analysis.config.statistics import Abcd

MAX_BINS_WITH_FACTORS = 100


def check_factors_of_bins(config: Analysis) -> None:
    """Raise a `Mistake` unless the channels that share such factors have as many fixed bins."""
    for name, process in config.processes.items():
        if process.transfer:
            _require_alike(config, ("processes", name, "transfer"), process.transfer)
        if process.abcd:
            _check_abcd(config, ("processes", name, "abcd"), process.abcd)
    for name, factor in config.normalisations.items():
        if not factor.per_bin:
            continue
        if not factor.channels:
            raise Mistake(("normalisations", name, "per_bin"), "name the 'channels' whose bins share the factors")
        _require_alike(config, ("normalisations", name, "channels"), factor.channels)


def _check_abcd(config: Analysis, key: Key, abcd: Abcd) -> None:
    if len(set(abcd.channels)) < len(abcd.channels):
        raise Mistake(key, "A, B, C and D must be four different channels")
    _require_alike(config, key, [abcd.A, abcd.B])
    _require_alike(config, key, [abcd.C, abcd.D])
    if region_of(config.regions, abcd.C).n_fixed_bins > 1:
        _require_alike(config, key, [abcd.A, abcd.C])

    if not has_data(config.all_datasets):
        raise Mistake(key, "the estimate comes from collisions, so it needs a dataset with 'data: true'")
    for channel in (abcd.B, abcd.C, abcd.D):
        if not config.regions[channel].control:
            raise Mistake(key, f"the estimate shows the data of {channel!r}, so give that region 'control: true'")
    for channel in abcd.channels:
        if config.abcd_channels.count(channel) > 1 and channel != abcd.A:
            raise Mistake(key, f"another ABCD estimate uses {channel!r} too, and would count the same collisions")


def _require_alike(config: Analysis, key: Key, channels: Sequence[str]) -> None:
    """Require regions that have the same number of fixed bins."""
    require_known(key, channels, config.regions, "entry of 'regions'")
    n_bins = config.regions[channels[0]].n_fixed_bins
    for channel in channels:
        region = config.regions[channel]
        if region.is_learned:
            raise Mistake(key, f"{channel!r} has learned bins; give that region a 'variable' and 'edges', or 'k: 1'")
        if region.n_fixed_bins != n_bins:
            cause = f"{channels[0]!r} and {channel!r} need as many bins, and have {n_bins} and {region.n_fixed_bins}"
            raise Mistake(key, cause)
    if n_bins > MAX_BINS_WITH_FACTORS:
        raise Mistake(key, f"at most {MAX_BINS_WITH_FACTORS} bins can have factors of their own, not {n_bins}")
