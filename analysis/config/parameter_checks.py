"""The checks of `parameters`, and of the processes' scales."""

from analysis.config.base import Mistake
from analysis.config.expression import names_in
from analysis.config.model import Analysis
from analysis.config.requirements import MC_STATISTICS, require_known
from analysis.config.scales import is_parameter_name

MAX_PARAMETERS = 100


def check_parameters_of_interest(config: Analysis) -> None:
    """Raise a `Mistake` unless every scale names declared parameters, and every parameter changes some process."""
    has_scales = any(process.scale for process in config.processes.values())
    if config.strengths and (config.parameters or has_scales):
        raise Mistake(("strengths",), "this is short for 'parameters' with a 'scale' on each signal; write those")
    if config.hypotheses and config.truth_bins:
        raise Mistake(("hypotheses",), "a scan of hypotheses cannot have a process with 'differential'")
    if len(config.parameters) > MAX_PARAMETERS:
        raise Mistake(("parameters",), f"there may be {MAX_PARAMETERS} of them")
    for name in config.parameters:
        _check_name(config, name)

    used = set()
    for name, process in config.processes.items():
        if process.scale:
            names = names_in(process.scale)
            require_known(("processes", name, "scale"), names, config.parameters, "entry of 'parameters'")
            used.update(names)
        if process.polynomial:
            used.update(process.polynomial.parameters)
    for name in config.parameters:
        if name not in used:
            raise Mistake(("parameters", name), f"no process depends on it; give one a 'scale: {name}'")


def _check_name(config: Analysis, name: str) -> None:
    key = ("parameters", name)
    if not is_parameter_name(name):
        raise Mistake(key, "a parameter's name has letters, digits and _ alone, and is no keyword such as 'lambda'")

    taken = {f"mu_{factor}" for factor in config.normalisations}
    for process_name, process in config.processes.items():
        if process.floating:
            taken.add(f"mu_{process_name}")
        if process.norm_uncertainty:
            taken.add(f"norm_{process_name}")
    if name in taken or name.startswith(MC_STATISTICS):
        raise Mistake(key, "the fit has another parameter of this name; rename this one")
