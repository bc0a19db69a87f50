import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=25)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared_data():
    """The folder of samples and reference files that are too large or not ours to ship."""
    if "CLUSTERBIN_TEST_DATA" not in os.environ:
        pytest.skip("CLUSTERBIN_TEST_DATA is not set")
    return Path(os.environ["CLUSTERBIN_TEST_DATA"]).absolute()
