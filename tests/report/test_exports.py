import csv
import io
import re
import zipfile

import numpy as np
import pytest
import yaml

from analysis.report import latex
from analysis.report.exports import export_tables
from analysis.report.hepdata import submission
from tests.report.results import make_config, make_results
from tests.report.test_page import cached_case


def exported(config, results):
    return export_tables(config, results.totals, results.shown_datasets(config), has_data=True)


def hepdata(config, results):
    with zipfile.ZipFile(io.BytesIO(submission(config, results.limit, None, results.totals))) as archive:
        return {name: list(yaml.safe_load_all(archive.read(name))) for name in archive.namelist()}


def test_blind_tables_hold_the_yields_and_no_data():
    config, results = cached_case("usual")
    files, channel = exported(config, results), results.histograms.channels["inclusive"]
    rows = {row["process"]: row for row in csv.DictReader(io.StringIO(files["yields.csv"]))}
    assert list(rows) == ["TT", "DY", "Total background", "VH"]
    totals = np.sum(channel.yields, axis=1)
    error = np.sqrt(((np.log(1.1) * totals[1:]) ** 2).sum() + np.sum(channel.variances[1:]))
    assert float(rows["Total background"]["yield"]) == pytest.approx(totals[1:].sum())
    assert float(rows["Total background"]["error"]) == pytest.approx(error, rel=1e-3)
    assert r"Data & blind \\" in files["yields.tex"]
    assert not re.search(r"\bdata\b", files["cutflow.csv"] + files["cutflow.tex"])

    submitted = hepdata(config, results)
    assert [each["data_file"] for each in submitted["submission.yaml"][1:]] == ["limit.yaml", "yields_before_fit.yaml"]
    ((limit,),) = (each["values"] for each in submitted["limit.yaml"][0]["dependent_variables"])
    ends = [limit["value"] + each["asymerror"][side] for each in limit["errors"] for side in ("minus", "plus")]
    assert sorted([limit["value"], *ends]) == pytest.approx(results.limit.expected)


def test_unblinded_tables_keep_names_as_text():
    config = make_config(["=1+1", "Z → μμ", r"a_b & 5% \x"])
    results = make_results(config, 3, blind=False)
    files = exported(config, results)
    rows = list(csv.DictReader(io.StringIO(files["yields.csv"])))
    assert [row["stage"] for row in rows if row["process"] == "'=1+1"] == ["before", "after"]
    assert float(rows[-1]["yield"]) == sum(results.histograms.channels["inclusive"].data)
    assert re.findall(r"(?m)^(.*) & [^&]*pm", files["yields.tex"])[:2] == [
        r"Z $\to$ $\mu$$\mu$",
        r"a\_b \& 5\% \textbackslash{}x",
    ]
    observed = hepdata(config, results)["limit.yaml"][0]["dependent_variables"][1]
    assert observed["values"] == [{"value": results.limit.observed}]


def test_the_names_of_particles_become_tex():
    assert latex.escaped("t\N{COMBINING MACRON}t, χ\N{COMBINING TILDE}₁⁰") == (
        r"$\bar{\mathrm{t}}$t, $\tilde{\chi}$$_1$$^0$"
    )


def test_wide_columns_go_on_in_another_table():
    text = latex.tables("Title", ["a" * 30, "b" * 20, "c" * 30], [latex.Row("", "name", ["1", "2", "3"])])
    assert re.findall(r"(?m)^name.*", text) == [r"name & 1 & 2 \\", r"name & 3 \\"]


def test_bins_joined_by_purity_keep_every_event_and_end_with_the_best():
    _, results = cached_case("usual")
    ranked, yields = results.totals.ranked, np.array(results.histograms.channels["inclusive"].yields)
    signal, *backgrounds = np.array(list(ranked.before.yields.values()))
    assert [signal.sum(), np.sum(backgrounds)] == pytest.approx([yields[0].sum(), yields[1:].sum()])
    assert np.all(np.diff(signal / np.sum(backgrounds, axis=0)) > 0)
    assert ranked.edges[-2] <= np.log10(yields[0] / yields[1:].sum(0)).max() < ranked.edges[-1]
    assert ranked.data[-1] is None
