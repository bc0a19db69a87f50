"""The manual's scale weights keep the cross section, in whole samples and in skims."""

import awkward as ak
import numpy as np
import pytest
import uproot

from analysis.errors import AnalysisError
from tests.events.helpers import configure, vary, write_root
from tests.events.manual_corrections import (
    VARIED,
)


@pytest.mark.parametrize("weights", [9, 8])
def test_scale_weights_keep_the_cross_section(tmp_path, cms_events, weights):
    scales = np.array([event.LHEScaleWeight for event in cms_events])[
        :, [n for n in range(9) if weights == 9 or n != 4]
    ]
    generator, x = np.array([event.genWeight for event in cms_events]), np.arange(200.0)
    columns = {"genWeight": generator, "x": x, "LHEScaleWeight": ak.from_regular(scales)}
    runs = {"genEventSumw": [generator.sum()], "genEventCount": [200]}
    runs["LHEScaleSumw"] = [np.average(scales, axis=0, weights=generator)]
    write_root(tmp_path / "whole.root", columns, runs)
    write_root(tmp_path / "skim.root", {name: values[:90] for name, values in columns.items()}, runs)
    scale = VARIED["uncertainties"]["scale"] | {"processes": "S"}
    keys = {"selection": {"cuts": "x < 50", "features": "x"}, "uncertainties": {"scale": scale}}
    expected = (generator * scales[:, -1])[:50] * generator.sum() / (generator @ scales[:, -1])
    for name in ("whole.root", "skim.root"):
        found = vary(configure(tmp_path, {"files": name, "cross_section": 1}, **keys), chunk_size=60)
        assert found["scale:up"].weight == pytest.approx(expected)
    keys["uncertainties"]["scale"] = scale | {"weight": {"up": "1 + x", "down": 1}}
    with pytest.raises(AnalysisError, match="needs all generated events"):
        vary(configure(tmp_path, {"files": "skim.root", "cross_section": 1}, **keys))


def test_means_that_a_merge_has_added_up(shared_data, tmp_path):
    """The tree Runs of this file has 43 as the mean of the central weight."""
    path, scale = shared_data / "public/nanoaod/nano_dy.root", VARIED["uncertainties"]["scale"] | {"processes": "S"}
    keys = {"selection": {"features": "MET_pt"}, "uncertainties": {"scale": scale}}
    found = vary(configure(tmp_path, {"files": path, "cross_section": 1}, **keys))
    factor = uproot.open(path)["Events/LHEScaleWeight"].array()[:, 8].to_numpy()
    assert found["scale:up"].weight == pytest.approx(found["nominal"].weight * factor * 43 / 43.66255813)
