"""TTrees and RNTuples."""

import hashlib
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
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
from analysis.events.readers.remote_source import RemoteSource
from analysis.storage.urls import is_url

TREE_CLASSES = ("TTree", "TNtuple", "TNtupleD", "ROOT::RNTuple")
BOOKKEEPING_TREES = ("Runs", "LuminosityBlocks", "MetaData", "ParameterSets")
CENTRAL_SCALE_WEIGHT = 4  # among the nine of LHEScaleWeight


def open_root(path: str, tree: str | None) -> EventFile:
    """Open a TTree or an RNTuple, and return it.

    Args:
        path: A local path or a URL.
        tree: The tree; by default `Events`, or the file's only one.
    """
    with ExitStack() as close_on_error:
        directory = close_on_error.enter_context(_open_directory(path))
        name = _tree_name(path, directory, tree)
        reader = RNTupleFile if directory.classname_of(name) == "ROOT::RNTuple" else TTreeFile
        file = reader(path, directory, name)
        close_on_error.pop_all()
    return file


def inspect_root(path: str, tree: str | None) -> tuple[int, str]:
    """Return a tree's entries and its file's fingerprint, without decoding NanoAOD's thousand branches.

    Args:
        path: A local path or a URL.
        tree: The tree; by default `Events`, or the file's only one.
    """
    entries_only = {**uproot.classes, "TTree": Model_TTree_NumEntries}
    with _open_directory(path, custom_classes=entries_only) as directory:
        name = _tree_name(path, directory, tree)
        if directory.classname_of(name) == "TTree":
            entries = int(directory[name].all_members["fEntries"][0])
        else:
            with _open_directory(path) as fully_decoded:
                entries = int(fully_decoded[name].num_entries)

        # Opening a file for update keeps its UUID, but moves its end or its keys.
        key_places = []
        for object_name in [name, *directory.keys(recursive=False)]:
            key = directory.key(object_name)
            key_places.append((key.fSeekKey, key.fNbytes, key.fDatime))
        layout = [name, directory.file.fEND, entries, key_places]
        layout_hash = hashlib.sha256(repr(layout).encode()).hexdigest()[:16]
        return entries, f"{directory.file.uuid}-{layout_hash}"


def _open_directory(path: str, **options: Any) -> Any:
    """Return uproot's top directory of a file. One that is truncated or no ROOT file is an error."""
    if is_url(path):
        options["handler"] = RemoteSource
    else:
        options["handler"] = uproot.MemmapSource
        with open(path, "rb") as stream:
            if stream.read(4) != b"root":
                raise FileError(f"{path}: not a ROOT file (names of other formats end in .parquet or .csv)")
    directory = uproot.open({path: None}, array_cache=None, **options)  # as a key, a path may hold a colon
    size = directory.file.source.num_bytes
    expected_size = directory.file.fEND
    if size < expected_size:
        directory.close()
        raise FileError(f"{path}: the file is truncated: it has {size:,} of {expected_size:,} bytes")
    return directory


def _tree_name(path: str, directory: Any, wanted: str | None) -> str:
    """Return the tree that is wanted, or else "Events", or else the only one."""
    class_names = directory.classnames(cycle=False)
    trees = [name for name in class_names if class_names[name] in TREE_CLASSES]
    listing = f"its trees are {', '.join(map(repr, trees))}" if trees else "it holds no tree"
    if wanted is not None:
        if wanted.strip("/") not in trees:
            hint = suggestion(wanted, trees) or f"; {listing}"
            raise FileError(f"{path}: no tree {wanted!r}{hint}")
        return wanted.strip("/")

    if "Events" in trees:
        return "Events"
    candidates = [name for name in trees if name not in BOOKKEEPING_TREES]
    if len(candidates) != 1:
        advice = "; choose one with 'tree'" if candidates else ""
        raise FileError(f"{path}: no tree 'Events'; {listing}{advice}")
    return candidates[0]


class RootFile(EventFile):
    """A tree of events, with the sums that NanoAOD keeps in the tree `Runs` beside it.

    That tree has a row for each file that was merged into this one. Some versions end its branches' names with "_".
    """

    def __init__(self, path: str, directory: Any, tree: str) -> None:
        self.path = path
        self._directory = directory
        self._tree = directory[tree]
        self.entries = int(self._tree.num_entries)

    def generator_sum(self) -> float | None:
        return self._runs_total("genEventSumw")

    def generated(self) -> float | None:
        return self._runs_total("genEventCount")

    def generator_means(self, branch: str) -> np.ndarray | None:
        with reading(self.path, "the tree 'Runs'"):
            runs = self._directory["Runs"]
            spellings = {name.removesuffix("_"): name for name in runs.keys()}  # noqa: SIM118
            if branch not in spellings:
                return None
            means = _floats(runs[spellings[branch]])
            if "LHEScaleSumw" in spellings:
                scale_means = _floats(runs[spellings["LHEScaleSumw"]])
                if scale_means.shape[1:] == (9,):
                    # Some NanoAOD has the sum of the means of the merged files. The central weight is 1 in each of
                    # them, so it counts them.
                    n_merged = np.round(scale_means[:, [CENTRAL_SCALE_WEIGHT]])
                    means /= np.maximum(n_merged, 1)
            return np.average(means, axis=0, weights=_floats(runs[spellings["genEventSumw"]]))

    def _runs_total(self, branch: str) -> float | None:
        """Return the sum of a branch of the tree `Runs`; None if the file does not have it."""
        with reading(self.path, "the tree 'Runs'"):
            if "Runs" not in self._directory:
                return None
            runs = self._directory["Runs"]
            stored_names = set(runs.keys())
            spellings = [name for name in (branch, f"{branch}_") if name in stored_names]
            if not spellings:
                return None
            if not runs.num_entries:
                return None if self.entries else 0.0
            # A merge of files with both spellings has zeros in the one that a row lacked.
            values = [_floats(runs[name]) for name in spellings]
            return float(np.where(values[0] != 0, values[0], values[-1]).sum())

    def close(self) -> None:
        self._directory.close()


def _floats(branch: Any) -> np.ndarray:
    return np.asarray(branch.array(), float)


class TTreeFile(RootFile):
    """A TTree, whose columns are its branches and their leaves."""

    format = "TTree"

    def __init__(self, path: str, directory: Any, tree: str) -> None:
        super().__init__(path, directory, tree)
        # For each column its branch, and its leaf if the branch has several.
        self._branches: dict[str, tuple[Any, str | None]] = {}
        branches = self._tree.items(recursive=True, full_paths=True)
        uses = Counter(branch.name for _, branch in branches)
        for full_path, branch in branches:
            # The members of two split objects may have one name: muon.pt and jet.pt, never just one of them as pt.
            name = full_path.replace("/", ".") if uses[branch.name] > 1 else branch.name
            leaves = branch.member("fLeaves")
            if len(leaves) > 1:
                for leaf in leaves:
                    field = leaf.member("fName")
                    self._branches[f"{name}.{field}"] = (branch, field)
            else:
                self._branches.setdefault(name, (branch, None))
        self.names = self._branches.keys()

    def number_type(self, name: str) -> NumberType | None:
        branch, field = self._branches[name]
        element = branch.interpretation
        list_depth = 0
        if isinstance(element, uproot.AsJagged):
            element = element.content
            list_depth = 1
        if not isinstance(element, uproot.interpretation.numerical.Numerical):
            return None
        dtype = element.to_dtype[field] if field else element.to_dtype
        list_depth += len(dtype.shape)  # an array of fixed size, such as x[3]
        if list_depth > 1 or dtype.base.kind not in "biuf":
            return None
        return NumberType(dtype.base, is_list=list_depth == 1)

    def _read(self, name: str, start: int, stop: int) -> Column:
        branch, field = self._branches[name]
        array = branch.array(entry_start=start, entry_stop=stop)
        if field:
            array = array[field]
        # The two usual kinds of branch are plain already, and `plain_column` takes time.
        if array.layout.is_numpy and array.ndim == 1:
            return array.layout.data
        if isinstance(branch.interpretation, uproot.AsJagged):
            return array
        return plain_column(array)


class RNTupleFile(RootFile):
    """An RNTuple, whose columns are its fields and the members of its records."""

    format = "RNTuple"

    def __init__(self, path: str, directory: Any, tree: str) -> None:
        super().__init__(path, directory, tree)
        form, _ = self._tree.to_akform()
        self._leaves = {}
        for leaf in _leaves(form, (), 0):
            if not leaf.path[0].startswith("_collection"):  # ROOT's importer also offers these under NanoAOD's names
                self._leaves[leaf.path] = leaf
        self._paths = column_names(self._leaves)
        self.names = self._paths.keys()

    def number_type(self, name: str) -> NumberType | None:
        leaf = self._leaves[self._paths[name]]
        if not leaf.form.is_numpy:
            return None
        list_depth = leaf.lists + len(leaf.form.inner_shape)
        if list_depth > 1:
            return None
        return NumberType(np.dtype(leaf.form.primitive), is_list=list_depth == 1)

    def _read(self, name: str, start: int, stop: int) -> Column:
        leaf = self._leaves[self._paths[name]]
        if start == stop:
            form = leaf.form
            for _ in range(leaf.lists):
                form = ak.forms.ListOffsetForm("i64", form)
            return plain_column(ak.Array(form.length_zero_array()))
        field = self._tree
        for member in leaf.path:
            field = field[member]
        return plain_column(field.array(entry_start=start, entry_stop=stop))


class _Leaf(NamedTuple):
    """A member of an RNTuple's records that has no members itself, with awkward's description of it."""

    path: tuple[str, ...]
    form: Any
    lists: int
    """How many lists lie around it."""


def _leaves(form: Any, path: tuple[str, ...], lists: int) -> Iterator[_Leaf]:
    """Yield the members of records at any depth, given the path to `form` and the number of lists around it."""
    if form.is_record:
        for field, content in zip(form.fields, form.contents, strict=True):
            member = f"_{field}" if form.is_tuple else field  # ROOT calls a tuple's members _0, _1 and so on
            yield from _leaves(content, (*path, member), lists)
    elif hasattr(form, "content") and form.parameter("__array__") not in ("string", "bytestring"):
        yield from _leaves(form.content, path, lists + form.is_list)
    else:
        yield _Leaf(path, form, lists)
