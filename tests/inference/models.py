"""Workspaces for tests and benchmarks."""

import json

import numpy as np

from analysis.inference import ChannelTemplates, Rate, Shape, build_workspace

PROCESSES = ["VH", "TT", "ST", "ttH", "WJets", "DY", "VV", "QCD"]
TOTALS = np.array([74, 152_800, 9_400, 126, 26_300, 10_100, 1_150, 15_700])
SIMULATED = np.array([112_000, 230_000, 30_000, 9_000, 94_000, 74_000, 23_000, 12_000])
RATES = [
    Rate(f"norm_{process}", 1 / (1 + size), 1 + size, [process])
    for process, size in zip(PROCESSES[1:], [0.1, 0.15, 0.1, 0.2, 0.2, 0.15, 0.5], strict=True)
]


def search_templates(bins, shapes=0, seed=0, name="all", data=None, one_sided=False):
    """Eight processes with the yields and simulated statistics of a VH(bb) search at 1/fb."""
    rng = np.random.default_rng(seed)
    scores = rng.dirichlet(np.full(len(PROCESSES), 0.7), bins)
    fractions = (scores / scores.sum(axis=0)).T
    yields = TOTALS[:, None] * fractions
    variances = 2 * yields * (TOTALS / SIMULATED)[:, None]
    variations = {}
    for index in range(shapes):
        change = rng.normal(0, 0.03, (len(PROCESSES), len(PROCESSES))) @ scores.T
        quiet = np.zeros_like(yields)
        down = 0.6 if one_sided and index % 3 == 0 else -0.8
        variations[f"shape_{index}"] = Shape(yields * (1 + change), yields * (1 + down * change), quiet, quiet)
    return ChannelTemplates(name, yields, variances, variations, scores, data)


def search_workspace(bins, shapes=0, seed=0, mu=None, one_sided=False):
    """Asimov data, or with `mu` Poisson counts around that signal strength. `one_sided`: a third of the shapes."""
    templates = search_templates(bins, shapes, seed, one_sided=one_sided)
    if mu is not None:
        expected = templates.yields[1:].sum(axis=0) + mu * templates.yields[0]
        data = np.random.default_rng(seed).poisson(expected)
        templates = search_templates(bins, shapes, seed, data=data, one_sided=one_sided)
    return build_workspace([templates], PROCESSES, ["VH"], RATES, smooth_shapes=False).workspace


def modifier(kind, name, data=None):
    return {"name": name, "type": kind, "data": data}


def sample(name, data, *modifiers):
    return {"name": name, "data": list(data), "modifiers": list(modifiers)}


def signal(data, *modifiers):
    return sample("signal", data, modifier("normfactor", "mu"), *modifiers)


def workspace_of(channels, parameters=()):
    """`channels` maps each name to (samples, observed counts)."""
    return {
        "channels": [{"name": name, "samples": samples} for name, (samples, _) in channels.items()],
        "observations": [{"name": name, "data": list(counts)} for name, (_, counts) in channels.items()],
        "measurements": [{"name": "test", "config": {"poi": "mu", "parameters": list(parameters)}}],
        "version": "1.0.0",
    }


def counting(s, b, n, *background_modifiers, parameters=()):
    return workspace_of({"SR": ([signal(s), sample("background", b, *background_modifiers)], n)}, parameters)


def ratio_of_two_rates():
    """The second channel measures `rate` to 2.4 sigma from zero, and at zero any mu is possible."""
    rate = modifier("normfactor", "rate")
    search = [signal([100.0], rate), sample("rest", [400.0])], [500.0]
    reference = [sample("other", [50.0], rate), sample("rest", [400.0])], [450.0]
    return workspace_of({"search": search, "reference": reference}, [{"name": "mu", "bounds": [[0, 1000]]}])


def random_workspace(seed, one_sided=False):
    """A small model with any mix of pyhf's modifiers and settings, and data from a deficit to an excess."""
    rng = np.random.default_rng(seed)
    bins, scale, channels = int(rng.integers(1, 4)), 10 ** rng.uniform(0.3, 2.5), {}
    strength = rng.choice([-1.0, 0.0, 1.0, 2.5])

    def opposite(change):
        return change * rng.uniform(-1.3, 1.0 if one_sided else -0.6)

    def modifiers(channel, name, nominal):
        rate, shape = rng.normal(0, 0.15), rng.normal(0, 0.08, bins)
        variation = {"hi_data": list(nominal * (1 + shape)), "lo_data": list(nominal * (1 + opposite(shape)))}
        choices = [
            (0.6, "normsys", f"alpha{rng.integers(3)}", {"hi": np.exp(rate), "lo": np.exp(opposite(rate))}),
            (0.6, "histosys", f"alpha{rng.integers(3)}", variation),
            (0.6, "staterror", f"stat_{channel}", list(nominal * rng.uniform(0.02, 0.2, bins))),
            (0.25, "shapesys", f"shapesys_{channel}_{name}", list(nominal * rng.uniform(0.05, 0.25, bins))),
            (0.4, "lumi", "lumi", None),
            (0.25 * (name == "b0"), "normfactor", "free", None),
            (0.15 * (name == "b1"), "shapefactor", "per_bin", None),
        ]
        return [modifier(*choice) for chance, *choice in choices if rng.random() < chance]

    for channel in ["z", "a"][: rng.integers(1, 3)]:
        s, *backgrounds = scale * rng.uniform(0.2, 1, (3, bins))
        s = s / scale * (2 * np.sqrt(scale) + 0.2 * scale)
        samples = [signal(s, *modifiers(channel, "signal", s))]
        samples += [sample(f"b{i}", b, *modifiers(channel, f"b{i}", b)) for i, b in enumerate(backgrounds)]
        counts = rng.poisson(np.maximum(sum(backgrounds) + strength * s, 0.3 * sum(backgrounds)))
        channels[channel] = (samples, counts.astype(float))
    parameters = [
        {"name": "lumi", "inits": [1.0], "bounds": [[0.8, 1.2]], "auxdata": [1.0], "sigmas": [0.03]},
        {"name": "mu", "bounds": [[0, 1000]]},
        {"name": "alpha0", "bounds": [[-0.3, 0.4]]},
        {"name": "alpha1", "inits": [0.5], "fixed": True},
        {"name": "alpha2", "auxdata": [0.4]},
    ]
    return workspace_of(channels, parameters[:2] + [extra for extra in parameters[2:] if rng.random() < 0.3])


def sparse_workspace(seed, blind=False):
    """What `build_workspace` makes of few events: empty bins, negative yields, noisy and one-sided shapes."""
    rng = np.random.default_rng(seed)
    processes, channels = ["signal", "top", "fakes"], []
    for name in ["ee", "mumu"][: rng.integers(1, 3)]:
        bins = int(rng.integers(3, 12))
        yields = np.array([[0.7], [1], [0.3]]) * 10 ** rng.uniform(-1, 1.5, (3, bins))
        variances = yields**2 / rng.uniform(10, 200, (3, bins))
        yields[2] -= 0.2 * rng.random(bins)
        shapes = {}
        for shape in ("scale", "resolution"):
            up, down = yields * (1 + rng.normal(0, 0.25, (2, 3, bins)))
            shapes[shape] = Shape(up, down, 0.1 * variances, 0.1 * variances)
        data = rng.poisson(np.maximum(yields, 0).T @ [rng.choice([0, 0, 1]), rng.uniform(0.6, 1.3), 1])
        channels.append(ChannelTemplates(name, yields, variances, shapes, None, None if blind else data))
    rates = [Rate("luminosity", 0.97, 1.03, processes), Rate("fake rate", 0.4, 1.5, ["fakes"])]
    floating = ["top"] * int(rng.integers(2))
    return build_workspace(channels, processes, ["signal"], rates, floating, mc_statistics=seed % 4 > 0).workspace


ODD = "<b>&$x_ t/t"
ODD_PROCESSES = ["W H", "Z H", ODD, "data_obs", "never positive"]


def odd_workspace():
    """Two signals, a floating process, a control region without signal, and names that no tool would choose."""
    yields = np.array([[2, 5, 9], [1, 2, 4], [90, 40, 12], [30, 22, 10], [-1, -1, 0.0]])
    change, quiet = np.zeros((2, *yields.shape))
    change[2] = [6, 1, -1]
    shapes = {"jet scale": Shape(yields + change, yields - 0.8 * change, quiet, quiet)}
    control = yields[:, :2] * [[0], [0], [5], [1], [1]]
    channels = [
        ChannelTemplates("1 lepton", yields, 0.1 * np.abs(yields), shapes, data=np.array([128, 70, 37])),
        ChannelTemplates(ODD, control, 0.1 * np.abs(control), data=np.array([500, 215])),
    ]
    rates = [Rate("lumi", 0.97, 1.04, ODD_PROCESSES[:2]), Rate("jet scale", 0.9, 1.15, ODD_PROCESSES[2:4])]
    rates.append(Rate("2 µ", 0.8, 1.25, ["data_obs"]))
    return build_workspace(channels, ODD_PROCESSES, ODD_PROCESSES[:2], rates, [ODD]).workspace


def random_search(seed):
    """A search of 1 to 25 bins with 1 to 3,000 events in its best bin, any uncertainties or none, and Poisson data."""
    rng = np.random.default_rng(seed)
    bins, best = rng.choice([1, 1, 2, 3, 6, 12, 25]), 10 ** rng.uniform(0, 3.5)
    total = best * np.geomspace(1, 10 ** rng.uniform(0.3, 3), bins)
    share = rng.uniform(0.1, 0.9, bins)
    yields = np.array([total ** rng.uniform(-0.3, 0.5), share * total, (1 - share) * total])
    scale = rng.choice([0, 0.2, 1, 1])  # of all uncertainties
    variances = (yields * scale * rng.choice([0, 0.03, 0.1, 0.2]) * np.array([[0], [1], [1]])) ** 2
    sizes = scale * rng.choice([0, 0.05, 0.1, 0.25], 3) * [1, 1, 2]
    processes = ["signal", "top", "fakes"]
    rates = [Rate(name, 1 / (1 + size), 1 + size, [name]) for name, size in zip(processes, sizes, strict=True)]
    slope, quiet = yields * np.linspace(1, -1, bins) * scale * rng.choice([0, 0, 0.1]), np.zeros_like(yields)
    shapes = {"slope": Shape(yields + slope, yields - 0.8 * slope, quiet, quiet)} if slope.any() else {}
    truth = (
        (1 + sizes[1:]) ** rng.normal(size=2)
        @ yields[1:]
        * (1 + rng.normal(size=bins) * variances.sum(0) ** 0.5 / total)
    )
    channel = ChannelTemplates("all", yields, variances, shapes, data=rng.poisson(truth))
    floating = ["top"] if bins > 3 and rng.random() < 0.2 else []
    return build_workspace([channel], processes, ["signal"], rates, floating, smooth_shapes=False).workspace


def patchset_of(background, signals):
    """`signals` maps each mass to its yields in the first channel."""
    import pyhf

    patches = [
        {
            "metadata": {"name": f"mass_{mass}", "values": [mass]},
            "patch": [{"op": "add", "path": "/channels/0/samples/0", "value": signal(yields)}],
        }
        for mass, yields in signals.items()
    ]
    about = {"description": "signals", "references": {"hepdata": "ins1234567"}, "labels": ["mass"]}
    about["digests"] = {"sha256": pyhf.utils.digest(background)}
    return {"metadata": about, "patches": patches, "version": "1.0.0"}


def combine_case(data_folder, name):
    """A workspace, and what Combine made of it."""
    case, channels = json.loads((data_folder / f"combine/{name}.json").read_text()), []
    for each in case["channels"]:
        yields = np.array(each["yields"])
        shapes = {
            name: Shape(np.array(sides["up"]), np.array(sides["down"]), 0 * yields, 0 * yields)
            for name, sides in each.get("shapes", {}).items()
        }
        channels.append(ChannelTemplates(each["name"], yields, np.array(each["variances"]), shapes, data=each["data"]))
    rates = [Rate(f"norm_{name}", 1 / (1 + size), 1 + size, [name]) for name, size in case["rates"].items()]
    workspace = build_workspace(channels, case["processes"], case["signals"], rates, case["floating"]).workspace
    return workspace, case["combine"]
