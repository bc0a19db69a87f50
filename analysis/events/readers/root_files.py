"""TTrees and RNTuples."""

import hashlib
import operator
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from functools import reduce
from typing import Any, NamedTuple

import awkward as ak
import numpy as np
import uproot
from uproot.models.TTree import Model_TTree_NumEntries

from analysis.errors import suggestion
from analysis.events.readers.event_file import (
    Column,
    EventFile,
    FileError,
    NumberType,
    column_names,
    plain_column,
    reading,
)
from analysis.events.readers.files import is_remote

TREE_CLASSES = ("TTree", "TNtuple", "TNtupleD", "ROOT::RNTuple")
BOOKKEEPING_TREES = ("Runs", "LuminosityBlocks", "MetaData", "ParameterSets")


def open_root(path: str, tree: str | None) -> EventFile:
    """Open a TTree or an RNTuple.

    Args:
        path: A local path or a root:// URL.
        tree: The tree; by default `Events`, or the file's only one.
    """
    with ExitStack() as on_error:
        directory = on_error.enter_context(_open_directory(path))
        name = _tree_name(path, directory, tree)
        file = (RNTupleFile if directory.classname_of(name) == "ROOT::RNTuple" else TTreeFile)(path, directory, name)
        on_error.pop_all()
    return file


def inspect_root(path: str, tree: str | None) -> tuple[int, str]:
    """Entries and identity, without decoding the description of NanoAOD's thousand branches.

    Args:
        path: A local path or a root:// URL.
        tree: The tree; by default `Events`, or the file's only one.
    """
    with _open_directory(path, custom_classes={**uproot.classes, "TTree": Model_TTree_NumEntries}) as directory:
        name = _tree_name(path, directory, tree)
        if directory.classname_of(name) == "TTree":
            entries = int(directory[name].all_members["fEntries"][0])
        else:
            with _open_directory(path) as whole:
                entries = int(whole[name].num_entries)
        # Opening a file for update keeps its UUID, but moves its end or its keys.
        keys = [directory.key(each) for each in [name, *directory.keys(recursive=False)]]
        layout = [name, directory.file.fEND, entries, [(key.fSeekKey, key.fNbytes, key.fDatime) for key in keys]]
        return entries, f"{directory.file.uuid}-{hashlib.sha256(repr(layout).encode()).hexdigest()[:16]}"


def _open_directory(path: str, **options: Any) -> Any:
    if not is_remote(path):
        options["handler"] = uproot.MemmapSource
        with open(path, "rb") as stream:
            if stream.read(4) != b"root":
                raise FileError(f"{path}: not a ROOT file (names of other formats end in .parquet or .csv)")
    directory = uproot.open({path: None}, array_cache=None, **options)  # as a key, a path may hold a colon
    size, expected = directory.file.source.num_bytes, directory.file.fEND
    if size < expected:
        directory.close()
        raise FileError(f"{path}: the file is truncated: it has {size:,} of {expected:,} bytes")
    return directory


def _tree_name(path: str, directory: Any, wanted: str | None) -> str:
    trees = [name for name, kind in directory.classnames(cycle=False).items() if kind in TREE_CLASSES]
    listing = f"its trees are {', '.join(map(repr, trees))}" if trees else "it holds no tree"
    if wanted is not None:
        if wanted.strip("/") not in trees:
            raise FileError(f"{path}: no tree {wanted!r}{suggestion(wanted, trees) or f'; {listing}'}")
        return wanted.strip("/")
    candidates = ["Events"] if "Events" in trees else [name for name in trees if name not in BOOKKEEPING_TREES]
    if len(candidates) != 1:
        raise FileError(f"{path}: no tree 'Events'; {listing}" + ("; choose one with 'tree'" if candidates else ""))
    return candidates[0]


class RootFile(EventFile):
    """A tree of events, with the sums that NanoAOD keeps in the tree `Runs` beside it."""

    def __init__(self, path: str, directory: Any, tree: str) -> None:
        self.path, self._directory, self._tree = path, directory, directory[tree]
        self.entries = int(self._tree.num_entries)

    def generator_sum(self) -> float | None:
        return self._runs_total("genEventSumw")

    def generated(self) -> float | None:
        return self._runs_total("genEventCount")

    def generator_means(self, branch: str) -> np.ndarray | None:
        with reading(self.path, "the tree 'Runs'"):
            runs = self._directory["Runs"]
            stored = {name.removesuffix("_"): name for name in runs.keys()}  # noqa: SIM118
            if branch not in stored:
                return None
            means, sums = (np.asarray(runs[stored[name]].array(), float) for name in (branch, "genEventSumw"))
            scales = np.asarray(runs[stored["LHEScaleSumw"]].array(), float) if "LHEScaleSumw" in stored else None
            if scales is not None and scales.shape[1:] == (9,):
                # Some NanoAOD has the sum of the means of the files that were merged: the central weight counts them.
                means /= np.round(scales[:, [4]]).clip(1)
            return np.average(means, axis=0, weights=sums)

    def _runs_total(self, branch: str) -> float | None:
        with reading(self.path, "the tree 'Runs'"):
            if "Runs" not in self._directory:
                return None
            runs = self._directory["Runs"]
            names = [name for name in (branch, f"{branch}_") if name in set(runs.keys())]
            if not names or not runs.num_entries:
                return 0.0 if names and not self.entries else None
            spelt = [np.asarray(runs[name].array(), dtype=float) for name in names]
            # A merge of files with both spellings has zeros in the one that a row lacked.
            return float(np.where(spelt[0] != 0, spelt[0], spelt[-1]).sum())

    def close(self) -> None:
        self._directory.close()


class TTreeFile(RootFile):
    """A TTree, whose columns are its branches and their leaves."""

    format = "TTree"

    def __init__(self, path: str, directory: Any, tree: str) -> None:
        super().__init__(path, directory, tree)
        self._branches: dict[str, tuple[Any, str | None]] = {}
        branches = self._tree.items(recursive=True, full_paths=True)
        uses = Counter(branch.name for _, branch in branches)
        for whole, branch in branches:
            # The members of two split objects may have one name: muon.pt and jet.pt, never just one of them as pt.
            name = whole.replace("/", ".") if uses[branch.name] > 1 else branch.name
            leaves = branch.member("fLeaves")
            if len(leaves) > 1:
                fields = [leaf.member("fName") for leaf in leaves]
                self._branches.update({f"{name}.{field}": (branch, field) for field in fields})
            else:
                self._branches.setdefault(name, (branch, None))
        self.names = self._branches.keys()

    def number_type(self, name: str) -> NumberType | None:
        branch, field = self._branches[name]
        content = branch.interpretation
        is_list = isinstance(content, uproot.AsJagged)
        content = content.content if is_list else content
        if not isinstance(content, uproot.interpretation.numerical.Numerical):
            return None
        dtype = content.to_dtype[field] if field else content.to_dtype
        depth = int(is_list) + len(dtype.shape)
        return NumberType(dtype.base, depth == 1) if depth <= 1 and dtype.base.kind in "biuf" else None

    def _read(self, name: str, start: int, stop: int) -> Column:
        branch, field = self._branches[name]
        array = branch.array(entry_start=start, entry_stop=stop)
        array = array[field] if field else array
        if array.layout.is_numpy and array.ndim == 1:
            return array.layout.data
        return array if isinstance(branch.interpretation, uproot.AsJagged) else plain_column(array)


class RNTupleFile(RootFile):
    """An RNTuple, whose columns are its fields and the members of its records."""

    format = "RNTuple"

    def __init__(self, path: str, directory: Any, tree: str) -> None:
        super().__init__(path, directory, tree)
        form, _ = self._tree.to_akform()
        # ROOT's importer projects each _collection onto NanoAOD's own names.
        self._leaves = {leaf.path: leaf for leaf in _leaves(form, (), 0) if not leaf.path[0].startswith("_collection")}
        self._paths = column_names(self._leaves)
        self.names = self._paths.keys()

    def number_type(self, name: str) -> NumberType | None:
        leaf = self._leaves[self._paths[name]]
        if not leaf.form.is_numpy or (depth := leaf.lists + len(leaf.form.inner_shape)) > 1:
            return None
        return NumberType(np.dtype(leaf.form.primitive), depth == 1)

    def _read(self, name: str, start: int, stop: int) -> Column:
        leaf = self._leaves[self._paths[name]]
        if start == stop:
            form = leaf.form
            for _ in range(leaf.lists):
                form = ak.forms.ListOffsetForm("i64", form)
            return plain_column(ak.Array(form.length_zero_array()))
        return plain_column(reduce(operator.getitem, leaf.path, self._tree).array(entry_start=start, entry_stop=stop))


class _Leaf(NamedTuple):
    path: tuple[str, ...]
    form: Any
    lists: int
    """How many lists lie around it."""


def _leaves(form: Any, path: tuple[str, ...], lists: int) -> Iterator[_Leaf]:
    """The members of records, at any depth."""
    if form.is_record:
        for field, content in zip(form.fields, form.contents, strict=True):
            yield from _leaves(content, (*path, f"_{field}" if form.is_tuple else field), lists)
    elif hasattr(form, "content") and form.parameter("__array__") not in ("string", "bytestring"):
        yield from _leaves(form.content, path, lists + form.is_list)
    else:
        yield _Leaf(path, form, lists)
