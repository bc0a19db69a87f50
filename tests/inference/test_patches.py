"""What a patch may do to a workspace."""

import jsonpatch
import pytest

from analysis.errors import AnalysisError
from analysis.inference.results.patchsets import Patch, read_patchset
from tests.inference.models import counting, patchset_of

BACKGROUND = counting([5.0], [900.0], [900])


def test_a_patch_that_copies_gives_what_jsonpatch_gives_and_changes_no_input():
    operations = [
        {"op": "add", "path": "/channels/0/samples/0/modifiers", "value": []},
        {"op": "copy", "from": "/channels/0/samples/1/data", "path": "/channels/0/samples/0/modifiers/-"},
        {"op": "copy", "from": "/channels/0", "path": "/channels/-"},
    ]
    patched = Patch("copies", {}, operations).apply(BACKGROUND)
    assert operations[0]["value"] == [] and len(BACKGROUND["channels"]) == 1
    assert patched == jsonpatch.apply_patch(BACKGROUND, operations)


@pytest.mark.parametrize(
    ("operations", "message"),
    [
        ([{"op": "copy", "from": "/channels", "path": "/channels/-"}] * 40, "has copied 2 MB more"),
        ([{"op": "copy", "from": "/nothing", "path": "/channels/-"}], "does not fit"),
        ([{"op": "copy", "path": "/channels/-"}], "does not fit"),
        ([{"op": "add", "path": "/version/0/0", "value": 1}], "does not fit"),
    ],
)
def test_a_bad_patch_is_refused(operations, message):
    with pytest.raises(AnalysisError, match=message):
        Patch("bad", {}, operations).apply(BACKGROUND)


def test_an_unknown_operation_is_refused():
    patchset = patchset_of(BACKGROUND, {100: [30.0]})
    patchset["patches"][0]["patch"] = [{"op": "double", "path": "/channels"}]
    with pytest.raises(AnalysisError, match="no pyhf patchset"):
        read_patchset(BACKGROUND, patchset)
