"""What vh_bb asks of a whole event: a trigger, and the filters against noise."""

import warnings

import numpy as np

from analysis.errors import AnalysisError
from analysis.events.selection import Branches, InputWarning, any_trigger, trigger_branch

USUAL_TRIGGERS = {
    "muon": ("IsoMu24", "IsoMu27"),
    "electron": ("Ele27_WPTight_Gsf", "Ele30_WPTight_Gsf", "Ele32_WPTight_Gsf"),
}
MET_FILTERS = (
    "goodVertices",
    "globalSuperTightHalo2016Filter",
    "eeBadScFilter",
    "EcalDeadCellTriggerPrimitiveFilter",
    "BadPFMuonFilter",
    "BadPFMuonDzFilter",
    "ecalBadCalibFilter",
    "hfNoisyHitsFilter",
)
FILTERS_BEFORE_RUN_3 = ("HBHENoiseFilter", "HBHENoiseIsoFilter")  # Run 3 still stores them, but must not apply them

FIRST_COLLISION_RUN = 130_000  # simulation has run 1
FIRST_RUN_OF_RUN_3 = 340_000  # between the last collisions of 2018 and the first of 2021
COLUMNS_SINCE_RUN_3 = ("Rho_fixedGridRhoFastjetAll", "Jet_btagPNetB", "PFMET_pt")
COLUMN_OF_RUN_2 = "L1PreFiringWeight_Nom"  # also where Run 2 was made again in the newer layout


def has_new_layout(branches: Branches) -> bool:
    """Return whether a file has the layout that NanoAOD took on for Run 3, in which `Jet` holds PUPPI jets."""
    return any(name in branches for name in COLUMNS_SINCE_RUN_3)


def is_run_3(branches: Branches) -> np.ndarray:
    """Return for each event whether it is of the LHC's Run 3: by its run number, or in simulation by the columns."""
    by_columns = has_new_layout(branches) and COLUMN_OF_RUN_2 not in branches
    if "run" not in branches:
        return np.full(len(branches["Jet_pt"]), by_columns)
    run = branches["run"].astype(np.int64)
    return np.where(run >= FIRST_COLLISION_RUN, run >= FIRST_RUN_OF_RUN_3, by_columns)


def passes_trigger(branches: Branches, triggers: list[str] | str | None) -> np.ndarray:
    """Return which events fire one of the triggers. None stands for the usual ones, and an empty list passes all."""
    if triggers is None:
        triggers = _usual_triggers(branches)
    if not triggers:
        return np.ones(len(branches["Jet_pt"]), bool)
    try:
        return any_trigger(branches, [triggers] if isinstance(triggers, str) else triggers)
    except AnalysisError as error:
        raise AnalysisError(f"{error} (set the option 'triggers'; [] asks for none)") from None


def _usual_triggers(branches: Branches) -> list[str]:
    """Those that the file has; or all if it has none, so that the error names them."""
    present = {}
    for flavour, names in USUAL_TRIGGERS.items():
        present[flavour] = [name for name in names if trigger_branch(name, branches)]
    if not any(present.values()):
        return [*USUAL_TRIGGERS["muon"], *USUAL_TRIGGERS["electron"]]
    for flavour, names in USUAL_TRIGGERS.items():
        if not present[flavour]:
            message = f"no usual {flavour} trigger ({', '.join(names)}) is there; set the option 'triggers'"
            warnings.warn(message, InputWarning, stacklevel=2)
    return present["muon"] + present["electron"]


def passes_met_filters(branches: Branches, names: list[str] | str | None) -> np.ndarray | None:
    """Return which events pass all the named filters, or by default the usual ones; None if there is no filter."""
    if names is None:
        passes = [branches[f"Flag_{name}"] > 0 for name in MET_FILTERS if f"Flag_{name}" in branches]
        for name in FILTERS_BEFORE_RUN_3:
            if f"Flag_{name}" in branches:
                passes.append((branches[f"Flag_{name}"] > 0) | is_run_3(branches))
    else:
        names = [names] if isinstance(names, str) else names
        passes = [branches[f"Flag_{name.removeprefix('Flag_')}"] > 0 for name in names]
    return np.logical_and.reduce(passes) if passes else None
