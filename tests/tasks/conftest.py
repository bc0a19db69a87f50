import pytest

from tests.tasks.law_runner import Law


@pytest.fixture
def law(tmp_path):
    """Real `law run` in an empty folder."""
    return Law(tmp_path)
