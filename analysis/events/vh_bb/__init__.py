"""The built-in selection: VH with H to bb, and one or two leptons from the V."""

from analysis.events.vh_bb.cuts import vh_bb

__all__ = ["vh_bb"]
