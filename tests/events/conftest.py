"""Real top pairs beside CMS's correction files."""

import pytest
import uproot

from tests.events.helpers import write_root
from tests.events.manual_corrections import USED_BRANCHES, event_objects


@pytest.fixture(scope="session")
def cms_folder(shared_data, tmp_path_factory):
    """With the branches of nano_tt_v12.root that matter here, since opening all of its own takes a second."""
    folder = tmp_path_factory.mktemp("real")
    for path in (shared_data / "public/corrections").iterdir():
        (folder / path.name).symlink_to(path)
    tree = uproot.open(shared_data / "public/nanoaod/nano_tt_v12.root")["Events"]
    arrays = tree.arrays(filter_name=USED_BRANCHES, how=dict)
    write_root(folder / "tt.root", {name: v if v.ndim > 1 else v.to_numpy() for name, v in arrays.items()})
    return folder


@pytest.fixture(scope="session")
def cms_events(cms_folder):
    return event_objects(cms_folder / "tt.root")
