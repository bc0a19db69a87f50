import pytest
from threadpoolctl import threadpool_limits

from analysis.classifiers import train
from tests.classifiers.samples import QUICK, gaussians


@pytest.fixture(scope="package", autouse=True)
def one_thread():
    """As in the workflow."""
    import sklearn.ensemble  # noqa: F401 (loads the OpenMP library, which can only be limited once it is loaded)

    with threadpool_limits(1):
        yield


@pytest.fixture(scope="package")
def events():
    return gaussians()


@pytest.fixture(scope="package", params=QUICK)
def models(request, events):
    return [train(QUICK[request.param], events, fold) for fold in range(2)]
