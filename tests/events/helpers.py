"""Small analyses and files for the tests."""

from types import SimpleNamespace

import awkward as ak
import numpy as np
import pyarrow as pa
import uproot
import yaml

from analysis.events.bookkeeping.cutflow import Cutflow, merge
from analysis.events.bookkeeping.repeats import find_repeats
from analysis.events.bookkeeping.summary import summarise
from analysis.events.plan import make_plan
from analysis.events.readers.files import Chunk, find_files, friends_of
from analysis.events.readers.opening import inspect_file
from analysis.events.select import select_chunk
from analysis.events.variations import rescaling
from analysis.events.vary import vary_chunk
from analysis.systematics import load_analysis, plan_variations


def configure(folder, dataset, **keys):
    """An analysis whose dataset "d" is under test. The background's is there only because one is required."""
    dataset = {
        name: str(value) if name == "files" and not isinstance(value, list) else value
        for name, value in dataset.items()
    }
    own = {} if {"data", "process_column"} & set(dataset) else {"process": "S"}
    others = {name: {"files": "unused.root", "weight": 1} for name in ("S", "B") if name == "B" or "data" in dataset}
    content = {
        "luminosity": 2.0,
        "selection": "vh_bb",
        "processes": {"S": {"signal": True}, "B": {}},
        "datasets": {"d": own | dataset, **others},
    }
    (folder / "analysis.yaml").write_text(yaml.safe_dump(content | keys, sort_keys=False))
    return load_analysis(folder / "analysis.yaml")


def select(config, name="d", chunk_size=10**9):
    """One dataset's table and cutflow."""
    plan = make_plan(config, config.all_datasets[name])
    tables = [select_chunk(plan, chunk) for chunk in chunks_of(config, name, chunk_size)]
    return pa.concat_tables(tables), merge(Cutflow.of(table.schema) for table in tables)


def chunks_of(config, name="d", chunk_size=10**9):
    source = config.all_datasets[name]
    for file in find_files(source, config):
        entries, identity = inspect_file(file.path, source.entry.tree, friends_of(source, config))
        for start in range(0, max(entries, 1), chunk_size):
            yield Chunk(file.path, identity, start, min(start + chunk_size, entries))


def vary(config, name="d", chunk_size=10**9):
    """One dataset's events by direction, as `entry`, `weight` with its rescaling, `warnings` and `features`."""
    source, parts = config.all_datasets[name], {}
    plan, variations = make_plan(config, source), plan_variations(config, source)
    for chunk in chunks_of(config, name, chunk_size):
        for events in vary_chunk(plan, chunk, variations.values()):
            parts.setdefault(events.name, []).append(events)
    return {
        direction: SimpleNamespace(
            entry=np.concatenate([each.entry for each in own]),
            weight=np.concatenate([each.weight for each in own]) * rescaling(each.yield_sums for each in own),
            features={key: np.concatenate([each.features[key] for each in own]) for key in own[0].features},
            warnings=own[0].warnings,
        )
        for direction, own in parts.items()
    }


def summary_of(config, names=("d",), **options):
    """As in cutflow.json."""
    selected = {name: select(config, name, **options) for name in names or config.all_datasets}
    repeats = find_repeats(config, {name: [reader(table)] for name, (table, _) in selected.items()})
    return summarise(config, {name: cutflow for name, (_, cutflow) in selected.items()}, repeats).model_dump()


def reader(table):
    return lambda columns: table.select(columns or table.column_names)


def column(table, name):
    return table[name].to_numpy()


def write_root(path, columns, runs=None, tree="Events"):
    """Lists that share a prefix become a collection with one counter, as in NanoAOD."""
    groups = {}
    for name, values in columns.items():
        if isinstance(values, ak.Array) and values.ndim == 2 and "_" in name:
            prefix, _, member = name.partition("_")
            groups.setdefault(prefix, {})[member] = values
        else:
            groups[name] = values if isinstance(values, ak.Array) else np.asarray(values)
    groups = {name: ak.zip(each) if isinstance(each, dict) else each for name, each in groups.items()}
    with uproot.recreate(path) as file:
        file.mktree(
            tree,
            {name: each.type.content if isinstance(each, ak.Array) else each.dtype for name, each in groups.items()},
        )
        if len(next(iter(groups.values()))):
            file[tree].extend(groups)
        if runs:
            file.mktree("Runs", {name: np.asarray(values) for name, values in runs.items()})
    return path


def nano_columns(events=200, seed=0):
    """Random events with all that vh_bb reads."""
    rng = np.random.default_rng(seed)
    columns = {
        "run": np.ones(events, np.uint32),
        "luminosityBlock": np.arange(events, dtype=np.uint32) // 10 + 1,
        "event": np.arange(events, dtype=np.uint64) + 1000 * seed,
        "genWeight": rng.normal(1, 0.7, events).astype(np.float32),
        "MET_pt": rng.exponential(40, events).astype(np.float32),
        "MET_phi": rng.uniform(-np.pi, np.pi, events).astype(np.float32),
        "HLT_IsoMu24": rng.random(events) < 0.7,
        "HLT_Ele27_WPTight_Gsf": rng.random(events) < 0.5,
    }
    for name, mean in (("Jet", 5), ("Muon", 1), ("Electron", 0.8)):
        counts = rng.poisson(mean, events)
        n = counts.sum()
        fields = {"pt": 15 + rng.exponential(50, n), "eta": rng.normal(0, 1.5, n), "phi": rng.uniform(-3.14, 3.14, n)}
        fields["mass"] = rng.uniform(0, 10, n) * (name == "Jet")
        if name == "Jet":
            fields |= {"btagDeepFlavB": rng.random(n), "jetId": rng.choice([0, 1, 2, 6, 6, 6], n).astype(np.int32)}
        else:
            fields["charge"] = rng.choice([-1, 1], n).astype(np.int32)
            fields["pfRelIso04_all" if name == "Muon" else "pfRelIso03_all"] = rng.exponential(0.06, n)
            fields |= {"tightId": rng.random(n) < 0.9} if name == "Muon" else {"cutBased": rng.choice([3, 4, 4, 4], n)}
        for field, values in fields.items():
            columns[f"{name}_{field}"] = ak.unflatten(
                values.astype(np.float32) if values.dtype == float else values, counts
            )
    return columns


def passes_vh_bb(columns, tagger="btagDeepFlavB", cut=0.304, triggers=("IsoMu24", "Ele27_WPTight_Gsf"), jet_id=True):
    """The selection as an event loop over plain lists."""
    lists = {}

    def get(name, index):
        return (lists[name] if name in lists else lists.setdefault(name, ak.to_list(columns[name])))[index]

    def objects(index, name, *fields):
        return zip(*(get(f"{name}_{field}", index) for field in ("pt", "eta", "phi", *fields)), strict=True)

    passed = []
    for i in range(len(columns["Jet_pt"])):
        leptons = [m for m in objects(i, "Muon", "pfRelIso04_all", "tightId") if abs(m[1]) < 2.4 and m[4]]
        leptons += [e for e in objects(i, "Electron", "pfRelIso03_all", "cutBased") if abs(e[1]) < 2.5 and e[4] == 4]
        leptons = [each for each in leptons if each[0] > 20 and each[3] < 0.15]
        tags = [
            tag
            for pt, eta, phi, tag, *flags in objects(i, "Jet", tagger, *["jetId"] * jet_id)
            if pt > 25 and abs(eta) < 2.4 and all(flag & 2 for flag in flags)
            if all(np.hypot(eta - each[1], np.arccos(np.cos(phi - each[2]))) > 0.4 for each in leptons)
        ]
        fired = not triggers or any(get(f"HLT_{name}", i) for name in triggers)
        passed.append(fired and len(leptons) in (1, 2) and max(leptons)[0] > 30 and len(tags) >= 2 and max(tags) > cut)
    return np.array(passed, bool)
