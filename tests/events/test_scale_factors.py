"""The manual's scale factors on CMS's own files, against plain loops that call correctionlib."""

import functools
import gzip
import json
import math

import correctionlib
import numpy as np
import pytest
import uproot

from analysis.errors import AnalysisError
from analysis.events.corrections import files
from analysis.events.plan import make_plan
from analysis.systematics import plan_variations, shape_systematics
from tests.events.helpers import configure, select, summary_of, vary
from tests.events.manual_corrections import (
    DATASET,
    EXAMPLES,
    FIXED,
    JERC,
    LISTS,
    PILEUP,
    SHAPE,
    VETO,
    good_jets,
    loose,
    plain,
)


def plain_b_tagging(cms_folder, name):
    """Only one of the file's corrections, as the others take seconds to build."""
    content = json.loads(gzip.decompress((cms_folder / "btagging_2018_UL.json.gz").read_bytes()))
    content["corrections"] = [each for each in content["corrections"] if each["name"] == name]
    return correctionlib.CorrectionSet.from_string(json.dumps(content))[name]


def test_pileup_and_electrons(cms_folder, cms_events):
    found = vary(loose(cms_folder, PILEUP))
    pileup = plain(cms_folder / "puWeights_2018_UL.json.gz")["Collisions18_UltraLegacy_goldenJSON"]
    electron = plain(cms_folder / "electron_2018_UL.json.gz")["UL-Electron-ID-SF"]
    for name, first, second in [
        ("nominal", "nominal", "sf"),
        ("pileup:up", "up", "sf"),
        ("electron_id:down", "nominal", "sfdown"),
    ]:
        expected = [
            event.genWeight
            * pileup.evaluate(event.Pileup_nTrueInt, first)
            * math.prod(
                electron.evaluate("2018", second, "Tight", e.eta + e.deltaEtaSC, e.pt)
                for e in event.Electron
                if e.pt > 20
            )
            for event in map(cms_events.__getitem__, found[name].entry)
        ]
        assert len(expected) > 100
        assert found[name].weight == pytest.approx(expected, rel=1e-12)


@pytest.mark.slow
def test_b_tag_shapes(cms_folder, cms_events):
    config = loose(cms_folder, SHAPE)
    found = vary(config, chunk_size=120)
    shape = plain_b_tagging(cms_folder, "deepJet_shape")
    total = plain(cms_folder / "jet_jerc_Summer22_V3.json.gz")[JERC.format("V3_MC_Total")]

    def weight(event, systematic, shift=0):
        factor = event.genWeight
        for jet in event.Jet:
            pt = float(np.float32(jet.pt * (1 + shift * total.evaluate(jet.eta, jet.pt))))
            own = systematic if (jet.hadronFlavour == 4) == ("cferr" in systematic) else "central"
            if pt > 25 and abs(jet.eta) < 2.4:
                factor *= shape.evaluate(own, jet.hadronFlavour, abs(jet.eta), pt, jet.btagDeepFlavB)
        return factor

    @functools.cache
    def before_tagging(systematic):
        return sum(weight(event, systematic) for event in cms_events if len(good_jets(event)) >= 2)

    assert len(found) == 1 + 2 * 9
    for name, each in found.items():
        source, _, side = name.removeprefix("btag_").replace("_2018", "").partition(":")
        systematic = f"{side}_{source}" if side else "central"
        shift = {"jes:up": 1, "jes:down": -1}.get(name, 0)
        kept = before_tagging("central") / before_tagging(systematic)
        assert each.weight == pytest.approx([kept * weight(cms_events[i], systematic, shift) for i in each.entry]), name
    summary = summary_of(config, chunk_size=120)["sources"]["d"]
    unweighted = sum(event.genWeight for event in cms_events if len(good_jets(event)) >= 2)
    scale = 2000 / sum(event.genWeight for event in cms_events)
    assert summary["scale"] == pytest.approx(scale * unweighted / before_tagging("central"))
    assert summary["cutflow"][1]["yield"] == pytest.approx(scale * unweighted)


@pytest.mark.slow
def test_b_tagging_at_a_working_point(cms_folder, cms_events):
    found, factors = vary(loose(cms_folder, FIXED)), plain_b_tagging(cms_folder, "deepJet_wp")
    for name, heavy, light in [
        ("nominal", "central", "central"),
        ("btag_heavy:up", "up", "central"),
        ("btag_light:down", "central", "down"),
    ]:
        for entry, weight in zip(found[name].entry, found[name].weight, strict=True):
            in_data = in_simulation = 1.0
            for jet in good_jets(cms_events[entry]):
                efficiency = {5: 0.78, 4: 0.15, 0: 0.01}[jet.hadronFlavour]
                how = (heavy, "comb") if jet.hadronFlavour else (light, "incl")
                scaled = efficiency * factors.evaluate(*how, "M", jet.hadronFlavour, abs(jet.eta), jet.pt)
                in_data *= scaled if jet.btagDeepFlavB > 0.2783 else 1 - scaled
                in_simulation *= efficiency if jet.btagDeepFlavB > 0.2783 else 1 - efficiency
            assert weight == pytest.approx(cms_events[entry].genWeight * in_data / in_simulation)


def test_the_same_factor_twice_is_an_error(cms_folder):
    entry = PILEUP["corrections"]["electron_id"]
    respelt = entry | {"where": "Electron_pt > 50", "inputs": entry["inputs"] | {"pt": "1 * Electron.pt"}}
    with pytest.raises(AnalysisError, match="'a' and 'b' apply the same factor to the same objects"):
        select(loose(cms_folder, {"corrections": {"a": entry, "b": respelt}}))
    other_objects = entry | {"where": "Electron_pt > 10 && Electron_pt <= 20"}
    other_factor = entry | {"inputs": entry["inputs"] | {"WorkingPoint": "RecoAbove20"}}
    assert len(select(loose(cms_folder, {"corrections": {"a": entry, "b": other_objects, "c": other_factor}}))[0])


def test_a_file_is_parsed_once(cms_folder, monkeypatch):
    parsed, read = [], files.read_corrections
    monkeypatch.setattr(files, "read_corrections", lambda path: parsed.append(path) or read(path))
    files._parsed.cache_clear()
    vary(loose(cms_folder, PILEUP), chunk_size=70)
    assert len(parsed) == len(set(parsed)) == 2


def test_sources_and_variations_leave_the_nominal_plan_alone(cms_folder):
    def identities(keys):
        config = loose(cms_folder, keys)
        variations = plan_variations(config, config.all_datasets["d"])
        return make_plan(config, config.all_datasets["d"]).fingerprint(), {
            n: v.fingerprint() for n, v in variations.items()
        }

    btag = SHAPE["corrections"]["btag"]
    one = btag | {"variations": {"btag_hf": btag["variations"]["btag_hf"]}}
    before, after = identities({"corrections": {"btag": one}}), identities(SHAPE | VETO | {"filters": {}})
    assert before[0] == after[0]
    assert before[1].items() < after[1].items()


@pytest.mark.slow
@pytest.mark.parametrize("example", [*EXAMPLES, LISTS], ids=lambda example: "-".join(example))
def test_the_manuals_examples_run_with_vh_bb(shared_data, cms_folder, example):
    dataset = DATASET | {"files": shared_data / "public/nanoaod/nano_tt_v12.root", "process": "TT"}
    options = {"triggers": []} | example.get("selection_options", {})
    processes = {"TT": {"signal": True}, "B": {}}
    config = configure(cms_folder, dataset, processes=processes, **example | {"selection_options": options})
    found, summary = vary(config), summary_of(config)
    assert summary["sources"]["d"]["events"] == len(found["nominal"].entry) > 5
    assert {name.partition(":")[0] for name in found} == {"nominal", *shape_systematics(config)}
    assert [events.warnings for events in found.values()] == [[]] * len(found)

    nominal = found.pop("nominal")
    factors = {name: changes_of(nominal, events) for name, events in found.items()}
    for name, (entries, factor, moved) in factors.items():
        if (expected := plain_factor(name, dataset["files"], cms_folder)) is not None:
            assert factor == pytest.approx(expected[entries], rel=1e-5), name
        elif not moved:
            # A variation that does nothing shows only the rounding to single precision, of 1e-7.
            assert np.abs(factor - 1).max() > 1e-4, name
            opposite = name.replace(":up", ":down") if name.endswith(":up") else name.replace(":down", ":up")
            assert (factor - 1) @ (factors[opposite][1] - 1) < 0, name


def changes_of(nominal, varied):
    """The entries that both have, the factor on their weights, and whether any of their features has moved."""
    entries, before, after = np.intersect1d(nominal.entry, varied.entry, return_indices=True)
    pairs = [(values[before], varied.features[name][after]) for name, values in nominal.features.items()]
    moved = not all(np.allclose(*pair, rtol=1e-5, equal_nan=True) for pair in pairs)
    return entries, varied.weight[after] / nominal.weight[before], moved


@functools.cache
def whole_file(path):
    return uproot.open(path)["Events"].arrays(["Pileup_nTrueInt", "LHEScaleWeight", "LHEPdfWeight", "genWeight"])


def plain_factor(direction, path, cms_folder):
    """For the directions that need no objects, the factor on each event of the file."""
    name, _, member = direction.partition(":")
    if name not in ("pileup", "scale", "pdf"):
        return None
    events = whole_file(path)
    if name == "pileup":
        pileup = plain(cms_folder / "puWeights_2018_UL.json.gz")["Collisions18_UltraLegacy_goldenJSON"]
        interactions = events["Pileup_nTrueInt"].to_numpy().astype(float)
        return pileup.evaluate(interactions, member) / pileup.evaluate(interactions, "nominal")
    columns = {"up": -1, "down": 0, "1": 0, "2": 1, "3": 3, "4": -4, "5": -2, "6": -1}
    branch, column = ("LHEPdfWeight", int(member)) if name == "pdf" else ("LHEScaleWeight", columns[member])
    factor = events[branch][:, column].to_numpy().astype(float)
    return factor / np.average(factor, weights=events["genWeight"].to_numpy())  # they keep the yield
