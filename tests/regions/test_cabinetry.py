"""cabinetry's tutorial, built by cabinetry and by us from the same ntuples."""

import numpy as np
import pytest
import yaml
from pytest import approx

from analysis.inference import fit_parameters
from tests.inference.asymptotic import upper_limit
from tests.regions.ntuples import histograms_and_workspace, sample_of

EDGES = [200, 300, 400, 500, 600]


def ours(folder):
    def tree(name, **more):
        return {"files": str(folder / "prediction.root"), "tree": name, "weight": "weight", **more}

    return {
        "selection": {"cuts": "lep_charge > 0", "features": "jet_pt"},
        "classifier": {"folds": 2, "layers": [4], "epochs": 1},
        "processes": {"Signal": {"signal": True}, "Background": {}},
        "datasets": {
            "Signal": tree("signal"),
            "Background": tree("background"),
            "Varied": tree("background_varied", replaces="Background"),
            "Data": {"files": str(folder / "data.root"), "tree": "pseudodata", "data": True},
        },
        "regions": {"inclusive": {"variable": "jet_pt", "edges": EDGES}},
        "uncertainties": {
            "Luminosity": {"rate": {"up": 0.05, "down": -0.05}},
            "Modeling": {"sample": "Varied"},
            "Weights": {"weight": {"up": "weight_up / weight", "down": 0.7}, "processes": "Background"},
        },
        "fit": {"smooth_shapes": False, "factorise_shapes": True},
    }


def cabinetrys(folder, scratch):
    import cabinetry

    def sample(name, tree, **more):
        return {"Name": name, "Tree": tree, "SamplePath": "prediction.root", "Weight": "weight", **more}

    shape = {"Samples": "Background", "Type": "NormPlusShape"}
    general = {
        "Measurement": "m",
        "POI": "mu",
        "HistogramFolder": str(scratch),
        "InputPath": f"{folder}/{{SamplePath}}",
    }
    config = {
        "General": general,
        "Regions": [{"Name": "inclusive", "Variable": "jet_pt", "Filter": "lep_charge > 0", "Binning": EDGES}],
        "Samples": [
            {"Name": "Data", "Tree": "pseudodata", "SamplePath": "data.root", "Data": True},
            sample("Signal", "signal", DisableStaterror=True),
            sample("Background", "background"),
        ],
        "Systematics": [
            {
                "Name": "Luminosity",
                "Up": {"Normalization": 0.05},
                "Down": {"Normalization": -0.05},
                "Type": "Normalization",
            },
            {"Name": "Modeling", "Up": {"Tree": "background_varied"}, "Down": {"Symmetrize": True}, **shape},
            {"Name": "Weights", "Up": {"Weight": "weight_up"}, "Down": {"Weight": "0.7 * weight"}, **shape},
        ],
        "NormFactors": [{"Name": "mu", "Samples": "Signal", "Nominal": 1, "Bounds": [0, 10]}],
    }
    cabinetry.templates.build(config, method="uproot")
    cabinetry.templates.postprocess(config)
    return cabinetry.workspace.build(config)


def template(workspace, name, side):
    """The background at one sigma, however the change is shared between a rate and a shape."""
    sample = next(each for each in workspace["channels"][0]["samples"] if each["name"] == "Background")
    own = {each["type"]: each["data"] for each in sample["modifiers"] if each["name"] == name}
    shape = own["histosys"][f"{side}_data"] if "histosys" in own else sample["data"]
    return np.multiply(shape, own["normsys"][side] if "normsys" in own else 1)


@pytest.mark.slow
def test_the_same_templates_and_the_same_fit(shared_data, law, tmp_path):
    import cabinetry

    folder = shared_data / "public/flat/cabinetry"
    law.write(yaml.safe_dump(ours(folder)))
    workspace, theirs = histograms_and_workspace(law, "--unblind")[1], cabinetrys(folder, tmp_path / "histograms")
    assert workspace["observations"] == theirs["observations"]
    for name in ("Signal", "Background"):
        assert sample_of(workspace, "inclusive", name)[0] == approx(sample_of(theirs, "inclusive", name)[0], rel=1e-9)
    errors = [sample_of(each, "inclusive", "Background")[1]["staterror_inclusive"] for each in (workspace, theirs)]
    assert errors[0] == approx(errors[1], rel=1e-9)
    for name in ("Luminosity", "Modeling", "Weights"):
        for side in ("hi", "lo"):
            assert template(workspace, name, side) == approx(template(theirs, name, side), rel=1e-7)

    # cabinetry keeps each bin's relative MC error as it is before the fit.
    config = workspace["measurements"][0]["config"]
    config["parameters"] = [setting for setting in config["parameters"] if "sigmas" not in setting]
    fit = fit_parameters(workspace)
    their_fit = cabinetry.fit.fit(*cabinetry.model_utils.model_and_data(theirs), tolerance=1e-4)
    for name in ("mu", "Luminosity", "Modeling", "Weights"):
        index = their_fit.labels.index(name)
        assert fit.values[name] == approx(their_fit.bestfit[index], abs=0.002)
        # Minuit's transformation of bounded parameters shrinks its errors by about 1%.
        assert fit.errors[name] == approx(their_fit.uncertainty[index], rel=0.02)
    assert upper_limit(workspace).observed == approx(3.1082, rel=0.003)  # pyhf's, on the tutorial's own workspace
