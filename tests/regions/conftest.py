import pytest

from tests.tasks.law_runner import Law


@pytest.fixture
def law(tmp_path):
    return Law(tmp_path)
