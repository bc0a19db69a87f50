"""An analysis with a random choice of features, and its true expectation worked out with numpy alone."""

import numpy as np
import pandas as pd
import yaml
from scipy.special import softmax

FAKE_FACTOR = "0.2 + 0.1 * x"
EDGES = [0, 0.2, 0.4, 0.6, 0.8, 1]
CENTRES = {"S": [1.3, 0, 0], "A": [0, 1.2, 0], "B": [0, 0, 1.2], "I": [0.8, 0, 0], "other": [0.2, 0, 1.2]}
CENTRES["collisions"] = [0, 0.5, 0.5]
YIELDS = {"S": 3000, "A": 100_000, "B": 60_000, "I": -2000, "other": 63_000}
MEMBERS = ["1 + 0.15 * (s - 0.3)", "1 - 0.1 * (s - 0.3)", "1.05 - 0.1 * x", "0.97 + 0.2 * a * x"]
VARIATIONS = {
    "rate": {"up": 0.08, "down": -0.05},
    "weight": {"up": "1.05 + 0.15 * s", "down": "0.97 - 0.1 * s"},
    "shift": {"s": {"up": "s * 1.03", "down": "s * 0.98"}, "x": {"up": "x * 1.04", "down": "x * 0.97"}},
    "sample": "other",
    "envelope": MEMBERS,
    "hessian": MEMBERS,
    "replicas": [*MEMBERS, *(f"2 - ({member})" for member in MEMBERS)],
}


class RandomAnalysis:
    """It has the uncertainty `moved`, which the truth follows by one sigma, and `idle` ones, which it does not."""

    def __init__(self, seed):
        self.rng = rng = np.random.default_rng(seed)
        self.kind = list(VARIATIONS)[seed % len(VARIATIONS)]
        self.eras = ["early", "late"] if self.flip() else ["only"]
        self.negative_share = rng.choice([0, 0.15])
        self.has_dip, self.has_fakes, self.is_smoothed = self.flip(), self.flip(), self.flip()
        self.simulated = ["S", "A", "B", "I"] if self.flip() else ["S", "A", "B"]
        self.factor_of_a = rng.choice([1, 0.6, 1.8])  # unless it is 1, A floats
        self.mu = rng.choice([0, 1, 2.5])
        self.method = str(rng.choice(["kmeans", "fisher", "maxscore", "transfod", "fixed"]))
        self.moved = self.uncertainty(self.kind)
        self.is_list = isinstance(self.moved[self.kind], list)
        self.is_two_sided = "down" in str(self.moved[self.kind])
        self.side = "down" if self.is_two_sided and self.flip() else "up"
        self.member = rng.integers(len(MEMBERS))
        self.events = {(era, name): self.simulate(name) for era in self.eras for name in CENTRES}

    def flip(self):
        return bool(self.rng.integers(2))

    def simulate(self, name, size=4000):
        rng = self.rng
        scores = softmax(rng.normal(size=(size, 3)) + CENTRES[name], axis=1).astype("f4")
        events = pd.DataFrame(scores, columns=list("sab"))
        events["x"] = rng.beta(2 + 2 * (name == "S"), 2, size).astype("f4")
        events["control"] = rng.random(size) < (0.5 if name == "A" else 0.2) * (name != "S")
        if name == "collisions":
            return events.assign(tight=False)
        weight = rng.lognormal(0, 0.3, size) * np.where(rng.random(size) < self.negative_share, -1, 1)
        weight *= YIELDS[name] / weight.sum()
        if name == "S" and self.has_dip:
            weight *= np.where(events.x < 0.5, -1.5, 1)
        return events.assign(weight=weight, tight=rng.random(size) > 0.01)

    def uncertainty(self, kind):
        entry = {kind: VARIATIONS[kind]}
        if kind == "weight" and self.flip():
            entry[kind] = {"up": VARIATIONS[kind]["up"]}
        if kind != "rate":
            entry |= {"shape_only": self.rng.random() < 0.3, "symmetrise": kind == "weight" and self.flip()}
        if self.flip():
            entry["processes"] = ["B", "S"] if self.flip() else ["A", "B"]
        if self.flip():
            entry["split"] = str(self.rng.choice(["era", "channel"]))
        return entry

    def write(self, folder):
        """Write the events and analysis.yaml."""
        eras = {}
        for era in self.eras:
            datasets = {name: {"weight": "weight"} for name in self.simulated}
            if self.kind == "sample":
                datasets["other"] = {"weight": "weight", "replaces": "B"}
            if self.has_fakes:
                datasets["collisions"] = {"from_data": True, "process": "Fakes", "weight": FAKE_FACTOR, "subtract": "A"}
                datasets["collisions"]["selection_options"] = {"wanted": False}
            for name, dataset in datasets.items():
                dataset["files"] = f"{era}_{name}.parquet"
                self.events[era, name].to_parquet(folder / dataset["files"])
            eras[era] = {"datasets": datasets}

        processes = {name: {} for name in self.simulated + ["Fakes"] * self.has_fakes}
        processes |= {"S": {"signal": True}, "A": {"floating": bool(self.factor_of_a != 1)}}
        fixed = {"variable": "x", "edges": EDGES, "overflow": True}
        idle = self.rng.choice(["rate", "weight", "envelope", "hessian"])
        config = {
            "event_id": [],
            "classifier": {"kind": "external", "scores": list("sab")},
            "selection": {
                "define": {"wanted": True},
                "cuts": "tight == wanted",
                "channels": {"search": "control == 0", "side": "control == 1"},
            },
            "processes": processes,
            "eras": eras,
            "regions": {"side": fixed} | ({"search": fixed} if self.method == "fixed" else {}),
            "binning": {"method": "kmeans" if self.method == "fixed" else self.method, "k": 6},
            "uncertainties": {"moved": self.moved, "idle": self.uncertainty(str(idle))},
            "nuisances": {"moved*": {"rename": "moved"}} if self.flip() and not self.is_list else {},
            # Without MC errors the data are the only noise, and so a small fault of the model shows.
            "fit": {"smooth_shapes": self.is_smoothed, "mc_statistics": self.is_smoothed},
        }
        (folder / "analysis.yaml").write_text(yaml.safe_dump(config, sort_keys=False))

    def truth(self, channel):
        """The expected data in the bins of a channel of `FittedBins`."""
        factors = {"S": self.mu, "A": self.factor_of_a}
        total = self.further_subtraction(channel)
        for process in self.simulated + ["Fakes"] * self.has_fakes:
            total = total + factors.get(process, 1) * self.moved_yields(process, channel)
        return total

    def further_subtraction(self, channel):
        """What the true size of A changes in the estimate."""
        return (1 - self.factor_of_a) * self.subtracted(channel, None) * self.has_fakes

    def subtracted(self, channel, side):
        events = self.varied_events("A", channel.era, side).query("~tight")
        return self.fill(events.eval(f"weight = weight * ({FAKE_FACTOR})"), channel)

    def moved_yields(self, process, channel):
        nominal = self.yields(process, channel, None)

        def varied(side):
            if side == "down" and not self.is_two_sided:
                yields = 2 * nominal - self.yields(process, channel, "up")
            else:
                yields = self.yields(process, channel, side)
            if self.moved.get("shape_only") and nominal.any():
                signs = np.sign(nominal) if abs(nominal.sum()) < np.abs(nominal).sum() / 2 else 1 + 0 * nominal
                yields = yields * (nominal @ signs) / (yields @ signs)
            return yields

        if self.moved.get("symmetrise"):
            return nominal + (varied(self.side) - varied("up" if self.side == "down" else "down")) / 2
        return varied(self.side)

    def yields(self, process, channel, side):
        if process != "Fakes":
            return self.fill(self.varied_events(process, channel.era, side).query("tight"), channel)
        collisions = self.events[channel.era, "collisions"].eval(f"weight = {FAKE_FACTOR}")
        return self.fill(collisions, channel) - self.subtracted(channel, side)

    def varied_events(self, process, era, side):
        events, variation = self.events[era, process], self.moved[self.kind]
        if side is None or process not in self.moved.get("processes", [process]):
            return events
        if self.kind == "sample":
            return self.events[era, "other"] if process == "B" else events
        if self.kind == "shift":
            return events.assign(
                **{column: events.eval(sides[side]).astype("f4") for column, sides in variation.items()}
            )
        if self.kind == "rate":
            return events.assign(weight=events.weight * (1 + variation[side]))
        factor = variation[self.member] if self.is_list else variation[side]
        return events.assign(weight=events.weight * events.eval(factor))

    def fill(self, events, channel):
        events = events[events.control == (channel.category == "side")]
        if channel.bins is None:
            return np.histogram(events.x.clip(0, 1), EDGES, weights=events.weight)[0]
        bins = channel.bins.predict(events[list("sab")].to_numpy("f4")) if len(events) else []
        return np.bincount(bins, events.weight, channel.bins.n_bins).astype(float)
