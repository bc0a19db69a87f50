import functools
import html
import json
import os
import re
import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pytest

from analysis.plots.style import style_of
from analysis.records.distributions import Distribution, Predicted, RegionDistributions
from analysis.report import figures
from analysis.report.page import Picture
from tests.report.results import CASES, HOSTILE, SELECTED_DATA, draw_pictures, drawings, make_case, make_page

SECTIONS = ("limits", "bias", "fit", "classifier", "scores", "comparison")
MEASURE = """
<iframe width="1280" srcdoc="{page}"></iframe><iframe width="360" srcdoc="{page}"></iframe>
<script>
addEventListener("load", () => {{
  const found = [...document.querySelectorAll("iframe")].map(({{contentDocument: page}}) => {{
    page.querySelectorAll("details").forEach(each => each.open = true);
    const root = page.documentElement;
    return {{
      overflow: root.scrollWidth - root.clientWidth,
      images: [...page.images].map(image => image.naturalWidth > 0 && image.width > 300),
      headline: page.querySelector(".headline").getBoundingClientRect().bottom,
      injected: page.querySelectorAll("b, script").length,
    }};
  }});
  document.body.textContent = "found: " + JSON.stringify(found);
}});
</script>
"""
cached_case = functools.cache(make_case)


def quick_page(case, **options):
    """With a stand-in for each section's figures."""
    config, results = cached_case(case)
    sections = [*SECTIONS, *(f"channel {name}" for name in results.histograms.channels)]
    return make_page(config, results, [Picture(name, "stem", name, bytes(24)) for name in sections], **options)


def text_of(page):
    return " ".join(html.unescape(re.sub(r"<style.*</style>|<[^>]*>", " ", page, flags=re.DOTALL)).split())


def test_the_search_comes_first_then_the_binnings_and_the_origin_last():
    text = text_of(quick_page("usual"))
    landmarks = [
        "With kmeans at k = 30, the expected 95% CL upper limit",
        "80% has m(bb) from 100 to 140 GeV and number of jets ≤ 3. Those cuts pass 5% of",
        "Yields before the fit",
        "It merged 7",
        "only the events of low S / B",
        "all events trigger two jets selected",
        "0.9100 0.9000 ± 0.0020 0.400 < 0.001 0.700 none 0.980",
        "better than the standard",
        "finds no bias",
        "law run Report --config 'my file.yaml' --method fisher --k 30",
        "law run Report --config 'my file.yaml' --method kmeans --k 30",
        "name: test",
        "numpy 2.",
        "/store/VH/",
    ]
    positions = [text.index(each) for each in landmarks]
    assert positions == sorted(positions)


def test_a_blind_page_gives_nothing_away():
    text = text_of(quick_page("usual"))
    assert "Blind. The results are from Asimov data" in text
    assert "observed" not in text.lower()
    assert not re.search(rf"\b{SELECTED_DATA}\b(?<!\.{SELECTED_DATA})", text)
    assert "golden JSON" not in text
    assert "Data blind" in text
    assert "Goodness of fit" not in text


def test_an_unblinded_page_shows_the_data():
    text, limit = text_of(quick_page("crowded")), cached_case("crowded")[1].limit
    assert f"Observed limit μ < {limit.observed:#.3g}" in text
    assert "all events golden JSON trigger two jets selected" in text
    assert f" {SELECTED_DATA} " in text
    assert "--method kmeans --k 500 --unblind" in text
    assert "Yields after the fit, with the signal at μ =" in text
    assert "Fit to Asimov data" not in text


def test_an_unblinded_page_compares_like_with_like_and_recommends_nothing():
    config, results = cached_case("crowded")
    text, before = text_of(quick_page("crowded")), results.study.asked.expected
    assert "fisher at k" not in text
    assert "--method fisher" not in text
    assert f"before any fit to the data, where this report's is {before[2]:#.3g}" in text
    bands, gains, *curves, _ = figures.limits(
        style_of(config), results.histograms, results.limit, results.bias, results.scan
    )
    assert len(bands.figure.axes[0].get_yticks()) == 1
    assert "Recommended" not in [each.get_text() for each in gains.figure.axes[0].get_legend().get_texts()]
    assert [each.name for each in curves] == ["limit against k kmeans"]


@pytest.mark.slow
def test_a_measurement_leads_with_its_strength_and_compares_the_data_with_all_processes():
    config, results = cached_case("measurement")
    text = text_of(quick_page("measurement"))
    assert re.search(r"The signal is measured as \S+ \+\S+ \N{MINUS SIGN}\S+ times its prediction", text)
    assert "upper limit" not in text
    assert "Expected significance" not in text
    assert text.count("Signal and background") == 2
    drawn = {each.name: each for each in drawings(config, replace(results, distributions=None, checks=None))}
    assert [name for name, each in drawn.items() if each.section == "result"] == ["likelihood scan", "breakdown"]
    sums = results.histograms.channels["inclusive"]
    (dots,) = (line for line in drawn["bins"].figure.axes[1].lines if line.get_marker() == "o")
    assert dots.get_ydata() == pytest.approx(sums.data / np.sum(sums.yields, axis=0))


def test_frozen_or_fixed_bins_have_no_study_of_binnings():
    config, results = cached_case("usual")
    channels = {name: replace(each, learned=False) for name, each in results.histograms.channels.items()}
    fixed = replace(results, histograms=replace(results.histograms, channels=channels))
    for each, bins in (replace(results, bias=None, scan=None), "kmeans at k = 30"), (fixed, "30 fixed bins"):
        text = text_of(make_page(config, each, []))
        assert f"With {bins}, the expected" in text
        assert "binnings" not in text.lower()
        drawn = figures.limits(style_of(config), each.histograms, each.limit, each.bias, each.scan)
        assert [drawing.name for drawing in drawn] == ["limit"]


@pytest.mark.parametrize("verdict", ["unbiased", "biased"])
def test_without_a_scan_the_bins_are_still_tested(verdict):
    config, results = cached_case("usual")
    tests = [replace(test, verdict=verdict if test.k == 30 else "biased") for test in results.bias.tests]
    results = replace(results, scan=None, bias=replace(results.bias, tests=tests))
    text = text_of(make_page(config, results, []))
    assert ("Do not publish this result" in text) == (verdict == "biased")
    assert ("finds no bias" in text) == (verdict == "unbiased")
    assert "add --scan" in text
    assert "study of binnings" not in text
    drawn = figures.limits(style_of(config), results.histograms, results.limit, results.bias)
    assert [drawing.name for drawing in drawn] == ["limit", "bias test"]


def test_a_region_without_a_sideband_gets_a_sentence_and_no_empty_plots():
    config, results = cached_case("usual")
    empty = Distribution("met", [0, 1], [0], Predicted({name: [0] for name in config.processes}, [0]))
    distributions = replace(results.distributions, regions=[RegionDistributions("sr", "signal", True, [empty])])
    assert not list(figures.control(style_of(config), distributions))
    text = text_of(make_page(config, replace(results, distributions=distributions), []))
    assert "sr has no events of low S / B to show while blind" in text


def test_users_text_stays_text():
    page = quick_page("crowded", text="# </pre><script>alert(1)</script> {{ 7 * 7 }}")
    assert "<b>" not in page
    assert "<script" not in page
    assert f"{HOSTILE} (signal)" in text_of(page)
    assert "{{ 7 * 7 }}" in page
    assert all(link.startswith(("#", "data:")) for link in re.findall(r'(?:src|href)="([^"]*)', page))


@pytest.mark.parametrize(
    ("case", "phrases"),
    [
        ("bare", ["Simulation only", "7.00 ± 0.70 90.0 ± 9.0 0.310 ± 0.031"]),
        ("eras", ["Channel 17_mu", "Channel 18_mu", "18/VH", "top pairs", "scores come from the input files"]),
        ("crowded", ["Classifiers compared", f"{HOSTILE} 2 BDT 7.00 ± 0.70"]),
    ],
)
def test_other_analyses(case, phrases):
    text = text_of(quick_page(case))
    assert [phrase for phrase in phrases if phrase not in text] == []


def test_pictures_beyond_the_size_of_a_page_become_links(monkeypatch):
    monkeypatch.setattr("analysis.report.page.MAX_EMBEDDED", 60)
    config, results = cached_case("usual")
    sections = ["control inclusive prefit", "control inclusive prefit", "limits"]
    page = make_page(config, results, [Picture(each, f"p{i}", "", bytes(24)) for i, each in enumerate(sections)])
    assert page.count("<img") == 2
    assert re.findall(r'href="(\w+.png)"', page) == ["p1.png"]


def test_many_files_do_not_bloat_the_page():
    page = quick_page("usual", n_files=5000)
    assert "and 4,997 more" in page
    assert len(page) < len(quick_page("usual")) + 2000


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES)
def test_in_a_browser_at_laptop_and_phone_width(case, tmp_path):
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    config, results = cached_case(case)
    pictures = draw_pictures(config, results)
    frames = tmp_path / "frames.html"  # a window cannot be as narrow as a phone, but a frame can
    frames.write_text(MEASURE.format(page=html.escape(make_page(config, results, pictures))), encoding="utf-8-sig")
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update"
    flags += " disable-sync dump-dom" + " no-sandbox" * (os.geteuid() == 0)
    command = [chromium, *(f"--{flag}" for flag in flags.split()), f"--user-data-dir={tmp_path / 'profile'}"]
    dom = subprocess.run([*command, frames.as_uri()], capture_output=True, text=True, check=True, timeout=180).stdout
    laptop, phone = json.loads(re.search(r"found: (\[.*\])", dom)[1])
    for found in (laptop, phone):
        assert found["overflow"] == 0
        assert found["images"] == [True] * len(pictures)
        assert found["headline"] < 600
        assert found["injected"] == 0
