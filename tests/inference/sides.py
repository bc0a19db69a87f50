import numpy as np


def sides_of(sample):
    """A workspace's sample at +1 and -1 sigma of each uncertainty, with its rate and its shape together."""
    rates = {entry["name"]: entry["data"] for entry in sample["modifiers"] if entry["type"] == "normsys"}
    shapes = {entry["name"]: entry["data"] for entry in sample["modifiers"] if entry["type"] == "histosys"}
    sides = {}
    for name in rates | shapes:
        rate = rates.get(name, {"hi": 1, "lo": 1})
        shape = shapes.get(name, {"hi_data": sample["data"], "lo_data": sample["data"]})
        sides[name] = {f"{side}_data": np.multiply(shape[f"{side}_data"], rate[side]).tolist() for side in rate}
    return sides
