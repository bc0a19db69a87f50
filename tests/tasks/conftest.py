import shutil

import pytest

from tests.tasks.law_runner import Law
from tests.tasks.studies import small_demo


@pytest.fixture
def law(tmp_path):
    """Real `law run` in an empty folder."""
    return Law(tmp_path)


@pytest.fixture(scope="session")
def finished_demo(tmp_path_factory):
    """A small demo, run up to its limit."""
    law = Law(tmp_path_factory.mktemp("demo"))
    law.write(small_demo())
    law.limit = law.result("ComputeLimit", "--k", 20)
    return law


@pytest.fixture
def demo(finished_demo, law):
    """A copy of it to change."""
    shutil.copytree(finished_demo.folder, law.folder, dirs_exist_ok=True)
    law.limit = finished_demo.limit
    return law
