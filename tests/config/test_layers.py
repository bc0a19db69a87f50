"""`include`, `--set` and the cross sections that all eras share."""

import pytest

from analysis.errors import AnalysisError
from analysis.systematics import load_analysis

BASE = """\
luminosity: 1.5
selection:
  cuts: {low: x > 1, high: x < 9}
  features: [x, y]
classifier: bdt
processes:
  S: {signal: true}
  B: {norm_uncertainty: 0.07}
datasets:
  s: {process: S, cross_section: 0.001, files: s.root, friends: "{folder}/more.root"}
  b: {process: B, cross_section: 10, files: [b.root, /far/b.root]}
uncertainties:
  lumi: &rate {rate: 2%}
  trigger: *rate
"""


def load(tmp_path, text="include: base.yaml", settings=(), name="analysis.yaml", base=BASE):
    (tmp_path / "base.yaml").write_text(base)
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text(text)
    return load_analysis(tmp_path / name, settings)


@pytest.mark.parametrize(
    ("layer", "setting", "old", "new"),
    [
        ("luminosity: 3", "luminosity=3", "luminosity: 1.5", "luminosity: 3"),
        ("processes: {B: {label: Top}}", "processes.B.label=Top", "0.07}", "0.07, label: Top}"),
        ("uncertainties: {trigger: null}", "uncertainties.trigger=null", "  trigger: *rate\n", ""),
        ("uncertainties: {trigger: {rate: 5%}}", "uncertainties.trigger.rate=5%", "*rate", "{rate: 5%}"),
        ("selection: {cuts: {low: null}}", "selection.cuts.low=null", "low: x > 1, ", ""),
        ("selection: {cuts: {low: x == 2}}", "selection.cuts.low=x == 2", "x > 1", "x == 2"),
        ("selection: {features: [x, z]}", "selection.features[1]=z", "[x, y]", "[x, z]"),
        ("classifier: {folds: 3}", "classifier.folds=3", "classifier: bdt", "classifier: {kind: bdt, folds: 3}"),
        ("fit: {blind_above: null}", "fit.blind_above=null", "luminosity", "fit: {blind_above: }\nluminosity"),
        ("uncertainties:\n  # none yet", 'processes."B".norm_uncertainty=7%', "", ""),
    ],
)
def test_a_layer_and_a_setting_give_what_an_edit_gives(tmp_path, layer, setting, old, new):
    edited = load(tmp_path, BASE.replace(old, new)).model_dump()
    assert load(tmp_path, f"include: base.yaml\n{layer}").model_dump() == edited
    assert load(tmp_path, BASE, [setting]).model_dump() == edited


def test_later_files_win_and_a_common_one_counts_once(tmp_path):
    (tmp_path / "first.yaml").write_text("include: base.yaml\nluminosity: 2\nname: first")
    (tmp_path / "second.yaml").write_text("include: base.yaml\nname: second")
    config = load(tmp_path, "include: [first.yaml, second.yaml]")
    assert (config.luminosity, config.name) == (2, "second")
    assert "# Included: " in config.layers.as_text() and BASE in config.layers.as_text()


def test_paths_stay_relative_to_their_own_file(tmp_path):
    config = load(tmp_path, "include: ../base.yaml\ndatasets: {s: {files: mine.root}}", name="variants/mine.yaml")
    assert config.datasets["b"].files == ["../b.root", "/far/b.root"]
    assert config.datasets["s"].files == ["mine.root"]
    assert config.datasets["s"].friends[0].file == "{folder}/more.root"


@pytest.mark.parametrize(
    ("text", "settings", "base", "message"),
    [
        ("include: base.yaml", [], BASE.replace("0.07", "much"), "base.yaml, line 8: processes.B.norm_uncertainty"),
        ("include: base.yaml\nprocesses: {B: {floatng: true}}", [], BASE, "analysis.yaml, line 2: .*'floating'"),
        ("include: base.yaml\nfit: {}", [], BASE.replace("2%", "lots"), "base.yaml, line 1[34]: uncertainties"),
        ("\ninclude: bass.yaml", [], BASE, "analysis.yaml, line 2: include: there is no file"),
        ("include: base.yaml", [], "include: analysis.yaml", "base.yaml, line 1: include: .* in turn"),
        ("include: base.yaml\nselection: {features: {z: 2 * x}}", [], BASE, r"line 2: .*base.yaml, line 4"),
        (BASE, ["fit.mc_statistic=false"], "", "^--set fit.mc_statistic=false: .*'mc_statistics'"),
        (BASE, ["luminosity=-1"], "", "^--set luminosity=-1: luminosity: "),
        (BASE, ["luminosity"], "", "give a key and its value"),
        (BASE, ["uncertainties.triger=null"], "", "^--set uncertainties.triger=null: "),
        (BASE, ["selection.features[2]=z"], "", r"no entry \[2\]"),
        (BASE, ["name=[a"], "", r"^--set name=\[a, line 1: not valid YAML"),
    ],
)
def test_a_mistake_is_named_where_it_was_written(tmp_path, text, settings, base, message):
    with pytest.raises(AnalysisError, match=message):
        load(tmp_path, text, settings, base=base)


ERAS = """\
selection: vh_bb
processes: {S: {signal: true}, Top: {}}
cross_sections: {S: 0.5, Top: 832, unused: 1}
eras:
  2018: {luminosity: 60, datasets: {S: {files: s.root}, Top: {files: t.root, weight: 2}}}
  2022: {luminosity: 35, datasets: {S: {files: s2.root}, Top: {files: t2.root, cross_section: 924}}}
"""


def test_cross_sections_serve_all_eras(tmp_path):
    datasets = load(tmp_path, ERAS, ["cross_sections.S=0.25"]).all_datasets
    found = {name: dataset.entry.cross_section for name, dataset in datasets.items()}
    assert found == {"2018/S": 0.25, "2018/Top": 832, "2022/S": 0.25, "2022/Top": 924}
    with pytest.raises(AnalysisError, match=r"line 3: cross_sections.top: .*'Top'"):
        load(tmp_path, ERAS.replace("Top: 832", "top: 832"))
    with pytest.raises(AnalysisError, match=r"line 3: cross_sections.S: expected a cross section"):
        load(tmp_path, ERAS.replace("0.5", "0.5 pb"))
