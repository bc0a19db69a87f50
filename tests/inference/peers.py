"""pyhf as the independent truth, with fits tight enough to compare against."""

import contextlib

import pyhf


@contextlib.contextmanager
def pyhf_model(workspace):
    """Yields the model and its data."""
    before = pyhf.get_backend()
    pyhf.set_backend("numpy", pyhf.optimize.scipy_optimizer(tolerance=1e-11))
    try:
        spec = pyhf.Workspace(workspace)
        model = spec.model()
        yield model, spec.data(model)
    finally:
        pyhf.set_backend(*before)


def pyhf_cls(workspace, mu=1.0):
    """The observed CLs, then the five expected."""
    with pyhf_model(workspace) as (model, data):
        observed, expected = pyhf.infer.hypotest(mu, data, model, return_expected_set=True)
    return [float(observed), *map(float, expected)]
