import pytest

from analysis.config import Analysis
from analysis.config.hits import load_hit_config
from analysis.errors import AnalysisError
from analysis.systematics import load_analysis

TEXT = """\
luminosity: 1.5
selection: vh_bb
processes:
  S: {signal: true}
  B: {norm_uncertainty: 0.07}
datasets:
  s: {process: S, cross_section: 0.001, files: s.root}
  b: {process: B, cross_section: 10, files: b.root}
"""


def load(tmp_path, text):
    (tmp_path / "analysis.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
    return load_analysis(tmp_path / "analysis.yaml")


@pytest.mark.parametrize(
    "text",
    [
        TEXT.replace("0.001", "1e-3").replace("10,", "1E+1,"),
        TEXT.replace("10,", "010,"),
        TEXT.replace("0.07", "7%"),
        TEXT.replace("0.07", "7 %"),
        TEXT.replace("true", "Yes"),
        TEXT.replace(": ", ":\t").replace("\n", "\t# a remark\n\t\n"),
        TEXT.replace("s: {", "s: &s {").replace("b: {", "b: &s {"),
        "\ufeff" + TEXT.replace("\n", "\r\n"),
        TEXT.encode("utf-16"),
        f"---\n{TEXT}uncertainties:\nclassifier: dnn\n---\n",
        TEXT.replace("s: {", "s: &s {").replace("b: {", "b: {<<: *s, "),
    ],
)
def test_the_obvious_meaning(tmp_path, text):
    assert load(tmp_path, text).model_dump() == load(tmp_path, TEXT).model_dump()


@pytest.mark.parametrize("name", ["NO", "on", "2016", "007", "2016_2017", "2018-05-01", "0x1F", "=", "._", "tt̄ + µ"])
def test_names_stay_names(tmp_path, name):
    config = load(tmp_path, TEXT.replace("B", name))
    assert list(config.processes) == ["S", name]
    assert config.all_datasets["b"].entry.process == name


def test_eras_inherit_and_the_whole_survives_json(tmp_path):
    datasets = "{S: {files: s, weight: 1}, B: {files: b, weight: 1, tree: own}}"
    config = load(
        tmp_path,
        TEXT[TEXT.index("selection") : TEXT.index("datasets")] + "tree: t\nselection_options: {met: A, tagger: B}\n"
        f"eras:\n  2016: {{datasets: {datasets}}}\n  2017: {{datasets: {datasets}, selection_options: {{met: C}}}}\n"
        "uncertainties: {u: {rate: 1%, eras: 2017}}\nclassifier: {folds: 3}",
    )
    assert [(name, source.era, source.entry.tree) for name, source in config.all_datasets.items()] == [
        ("2016/S", "2016", "t"),
        ("2016/B", "2016", "own"),
        ("2017/S", "2017", "t"),
        ("2017/B", "2017", "own"),
    ]
    assert config.all_eras["2017"].selection_options == {"met": "C", "tagger": "B"}
    assert (
        Analysis.model_validate(config.model_dump(mode="json", exclude_unset=True)).all_datasets == config.all_datasets
    )
    assert config.model_copy(update={"tree": "u"}).all_datasets["2016/S"].entry.tree == "u"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("luminosity", "luminosty", "line 1: luminosty: unknown key; did you mean 'luminosity'"),
        (
            "cross_section: 10",
            "crosssection: 10",
            "line 8: datasets.b.crosssection: unknown key; did you mean 'cross_section'",
        ),
        ("0.001", "0,001", "line 7: datasets.s.001: .*write 0.5, not 0,5"),
        ("signal: true", "signal:true", "line 4: .*space after the colon"),
        ("  b:", "  s:", "line 8: datasets.s: this key is already given on line 7"),
        ("1.5", "1.5/fb", "line 1: luminosity: expected a valid number, but found '1.5/fb'"),
        ("1.5", "true", "line 1: luminosity: expected a number"),
        ("1.5", "nan", "line 1: luminosity: expected a finite number"),
        ("10,", "-10,", "line 8: datasets.b.cross_section: expected greater than 0"),
        ("0.07", "ten%", "line 5: processes.B.norm_uncertainty: expected a number"),
        ("b.root", "*.root", "line 8: .*in quotes"),
        ("luminosity: ", "luminosity:\xa0", "line 1: .*no-break space"),
        ("  B:", "\tB:", "line 5: .*not tabs"),
        ("b.root}", "b.root", "not valid YAML.*from line 8"),
        ("signal: true", "", "line 3: processes: there is no signal"),
        ("norm_uncertainty: 0.07", "signal: true", "there is no background"),
        ("process: B", "process: b", "line 8: datasets.b.process: unknown process 'b'; did you mean 'B'"),
        ("process: B", "process: S", "line 5: processes.B: no dataset"),
        ("luminosity: 1.5", "", "line 7: datasets.s.cross_section: .*'luminosity'"),
        ("cross_section: 10, ", "", "line 8: datasets.b: give a 'cross_section'"),
        (", files: b.root", "", "line 8: datasets.b: the key 'files' is missing"),
        ("b.root", "b.root, weight: genWeight * 2", "datasets.b.weight: .*genWeight is already applied"),
        ("b.root", "b.root, generator_weight: w", "datasets.b.generator_weight: the Runs tree"),
        ("b.root", "b.root, data: true", "datasets.b.process: collision data"),
        ("vh_bb", "vhbb", "line 2: selection: unknown selection 'vhbb'; did you mean 'vh_bb'"),
        ("vh_bb", "mine.py:select", r"line 2: selection: no file .*mine\.py"),
        ("vh_bb", "{cut: x > 1}", "line 2: selection.cut: unknown key; did you mean 'cuts'"),
        ("vh_bb", "{cuts: x > 1}", "line 2: selection: the classifier needs 'features'"),
        ("vh_bb", "\n  cuts:\n    a: x = 1", "line 4: selection.cuts.a: .*compare with =="),
        ("vh_bb", "\n  cuts:\n    - x\n    - y = 1", "line 3: selection.cuts: .*'y = 1'"),
        ("vh_bb", "\n  cuts: !veto && x > 1", "line 3: .*in quotes"),
        ("vh_bb", "\n  cuts: ! veto", "line 3: .*in quotes"),
        ("vh_bb", "\n  cuts: {a: x[0] > 1}", "line 3: .*in quotes"),
        ("selection: vh_bb", "", "the key 'selection' is missing"),
        ("S: {signal", "S/1: {signal", "line 4: processes.S/1: a name cannot"),
        ("", "classifier: {kind: svn}", "line 9: classifier.kind: unknown kind 'svn'; did you mean 'svm'"),
        ("", "classifier: {kind: bdt, fold: 3}", "line 9: classifier.fold: unknown key; did you mean 'folds'"),
        ("", "classifier: {kind: external}", "line 9: classifier: the key 'scores' is missing"),
        ("", "scan: {k: [5, 0]}", r"line 9: scan.k\[1\]: expected greater than or equal to 1"),
        ("", "uncertainties: {mu: {rate: 0.1}}", "uncertainties.mu: the fit has its own"),
        ("", "uncertainties: {norm_B: {rate: 0.1}}", "uncertainties.norm_B: the fit has its own"),
        ("", "uncertainties: {u: {rate: 0.1, processes: C}}", "uncertainties.u.processes: unknown process 'C'"),
        ("", "uncertainties: {u: {rate: 0.1, eras: 2016}}", "uncertainties.u.eras: unknown era '2016'"),
        ("", "uncertainties: {u: {rate: {up: 0.1, dwn: 0}}}", "uncertainties.u.rate.dwn: .*did you mean 'down'"),
        ("", "uncertainties: {u: {rate: {up: 0.1}}}", "uncertainties.u.rate: the key 'down' is missing"),
        ("", "uncertainties: {u: {rate: -0.1}}", "uncertainties.u.rate: expected greater than 0"),
        ("", "golden_json: none.json", "line 9: golden_json: no file"),
        ("", "eras: {a: {}}", "line 6: datasets: with 'eras'"),
        ("", "---\nname: other", "line 10: a second document"),
        ("", "name: " + "[" * 200_000, "nested more than"),
        ("", "name: [" + "1," * 600_000, "more than 500,000"),
        ("", "name: &a [*a]", "nested more than"),
        ("", "fit: {<<: 3}", "line 9: not valid YAML: expected a mapping"),
        ("", "[a]: 3", "line 9: a key must be a plain name"),
        ("", "name: " + "[" * 50 + "]" * 50, "nested more than"),
        (
            "",
            "a0: &a0 [1, 1]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40)),
            "more than 500,000",
        ),
        (TEXT, "", "expected keys such as"),
    ],
    ids=lambda text: text[:25],
)
def test_mistakes(tmp_path, old, new, message):
    with pytest.raises(AnalysisError, match=message) as raised:
        load(tmp_path, TEXT.replace(old, new) if old else TEXT + new)
    assert str(raised.value).startswith(str(tmp_path / "analysis.yaml"))
    assert "\n" not in str(raised.value)


def test_a_url_needs_no_quotes(tmp_path):
    config = load(tmp_path, TEXT.replace("b.root", "root://host:1094//b.root"))
    assert config.datasets["b"].files == ["root://host:1094//b.root"]


def test_unreadable_files(tmp_path):
    with pytest.raises(AnalysisError, match="No such file"):
        load_analysis(tmp_path / "none.yaml")
    with pytest.raises(AnalysisError, match="line 9: not UTF-8"):
        load(tmp_path, (TEXT + "name: é\n").encode("latin-1"))


@pytest.mark.parametrize(
    ("selection", "weight", "message"),
    [
        ("{features: x, weight: genWeight * sf}", 1, "line 2: selection.weight: .*genWeight is already applied"),
        ("{features: x, define: {w: 2 * genWeight}}", "w", "line 8: datasets.b.weight: .*genWeight is already"),
        ("{features: x}", "GENWEIGHT", "datasets.b.weight: .*GENWEIGHT is already"),
    ],
)
def test_the_generator_weight_is_never_applied_twice(tmp_path, selection, weight, message):
    with pytest.raises(AnalysisError, match=message):
        load(tmp_path, TEXT.replace("vh_bb", selection).replace("b.root", f"b.root, weight: {weight}"))


def test_a_misplaced_url_is_shown_without_its_token(tmp_path):
    with pytest.raises(AnalysisError, match=r"datasets\.b: .*root://host//b\.root\.\.\.$"):
        load(tmp_path, TEXT[: TEXT.index("  b:")] + "  b: root://host//b.root?authz=SECRET")


def test_hits_need_no_processes_and_get_the_same_messages(tmp_path):
    (path := tmp_path / "analysis.yaml").write_text("calorimeter: {files: hits.csv}")
    assert load_hit_config(path).all_datasets["calorimeter"].entry.files == ["hits.csv"]
    path.write_text("normalisations: {u: {split: era}}")
    with pytest.raises(AnalysisError, match=r"line 1: normalisations\.u: the key 'processes' is missing"):
        load_hit_config(path)


@pytest.mark.parametrize("files", ["", ", files: []"])
def test_invented_events_never_stand_beside_real_files(tmp_path, files):
    with pytest.raises(AnalysisError, match=r"line 8: datasets\.b: .*invented events .*real files of 's'"):
        load(tmp_path, TEXT.replace(", files: b.root", files) + "simulation: {events: 1000}")


def test_a_simulation_section_that_was_left_in_makes_no_real_event_invented(tmp_path):
    assert load(tmp_path, TEXT + "simulation: {events: 1000}").simulation is None


@pytest.mark.parametrize(
    ("columns", "more", "accepted"),
    [
        (["met"], "", False),
        (["met", "sf"], "", False),
        (["met"], ", scores_unaffected: true", True),
        (["met", "p"], "", True),
        (["met", "raw"], "", True),
        (["sf", "genWeight"], "", True),
    ],
)
def test_external_scores_must_follow_a_shift(tmp_path, columns, more, accepted):
    shift = ", ".join(f"{name}: {{up: {name} * 1.1, down: {name} * 0.9}}" for name in columns)
    text = TEXT.replace("vh_bb", "{define: {q: raw / 2, w: 2 * sf}, weight: w * sqrt(met)}")
    text += f"classifier: {{scores: [p, q]}}\nuncertainties: {{u: {{shift: {{{shift}}}{more}}}}}"
    if accepted:
        assert list(load(tmp_path, text).uncertainties["u"]["shift"]) == columns
    else:
        with pytest.raises(AnalysisError, match=r"line 10: uncertainties\.u\.shift: .*scores_unaffected"):
            load(tmp_path, text)
