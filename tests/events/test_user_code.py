import os
import shutil
import sys

import pytest

from analysis.cache.user_code import UserCode, user_code
from analysis.errors import AnalysisError

HEAD = "import importlib.util, os, runpy, site, sys\nfrom pathlib import Path\nHERE = Path(__file__).parent\n"
LIB = "sys.path.insert(0, str(HERE.parent / 'lib'))\n"


@pytest.fixture
def folder(tmp_path):
    for name in ("study", "lib"):
        (tmp_path / name).mkdir()
    (tmp_path / "lib/limits.py").write_text("LEAST = 10")
    return tmp_path / "study"


def written(folder, text, files=()):
    (folder / "mine.py").write_text(HEAD + text)
    return user_code("mine.py:value", folder, files)


def value_of(code):
    with code.loaded() as function:
        return function()


def in_a_job(code, root):
    for path in code.files:
        os.makedirs(os.path.dirname(f"{root}{path}"), exist_ok=True)
        shutil.copy(path, f"{root}{path}")
    return UserCode.model_validate_json(code.model_dump_json()).relocated(root)


@pytest.mark.parametrize(
    "text",
    [
        LIB + "import limits\nvalue = lambda: limits.LEAST",
        "sys.path.append('{lib}')\ndef value():\n    from limits import LEAST\n    return LEAST",
        "sys.path += [os.path.dirname(__file__) + '/../lib']\nimport limits as m\nvalue = lambda: m.LEAST",
        "sys.path = ['{lib}'] + sys.path\nimport limits\nvalue = lambda: limits.LEAST",
        "site.addsitedir(os.environ['MY_LIB'])\nvalue = lambda: __import__('limits').LEAST",
        LIB + "NAME = 'limits'\nvalue = lambda: importlib.import_module(NAME).LEAST",
        "sys.path.append(str(HERE.parent))\nfrom lib import limits\nvalue = lambda: limits.LEAST",
        "value = lambda: runpy.run_path(str(HERE / '../lib/limits.py'))['LEAST']",
        "value = lambda: int((HERE.parent / 'lib/limits.py').read_text().split('=')[1])",
        "import limits  # on PYTHONPATH\nvalue = lambda: limits.LEAST",
    ],
)
def test_a_helper_is_tracked_and_a_job_runs_its_copy(folder, tmp_path, monkeypatch, text):
    helper = tmp_path / "lib/limits.py"
    monkeypatch.setenv("MY_LIB", str(helper.parent))
    if "PYTHONPATH" in text:
        monkeypatch.syspath_prepend(helper.parent)
    text, path = text.replace("{lib}", str(helper.parent)), list(sys.path)
    code = written(folder, text)
    before, job = code.fingerprint(), in_a_job(code, tmp_path / "job")
    assert value_of(code) == 10
    helper.write_text('"""Limits."""\n\nLEAST = (10)  # GeV\n')
    assert written(folder, text).fingerprint() == before
    helper.write_text("LEAST = 20")
    code = written(folder, text)
    assert code.fingerprint() != before
    assert value_of(code) == 20
    assert (value_of(job), job.fingerprint()) == (10, before)
    assert sys.path == path


@pytest.mark.parametrize(
    "text",
    [
        "value = lambda: os.environ.get('MY_CUT', '')",
        "from os import getenv as get\nKEY = 'MY_CUT'\nvalue = lambda: get(KEY) or ''",
        "from os import environ\nvalue = lambda: environ['MY_CUT'] if 'MY_CUT' in environ else ''",
        "value = lambda: os.path.expandvars('${MY_CUT}').replace('${MY_CUT}', '')",
    ],
)
def test_a_variable_is_tracked_and_travels(folder, monkeypatch, text):
    unset = written(folder, text)
    monkeypatch.setenv("MY_OTHER", "1")
    assert written(folder, text).fingerprint() == unset.fingerprint()
    monkeypatch.setenv("MY_CUT", "50")
    code = written(folder, text)
    assert code.fingerprint() != unset.fingerprint()
    monkeypatch.setenv("MY_CUT", "the worker's")
    assert (value_of(unset), value_of(code), os.environ["MY_CUT"]) == ("", "50", "the worker's")


@pytest.mark.parametrize(
    "text",
    ["value = lambda name: os.environ[name]", "ALL = dict(os.environ)", "KEY = 'A'; f = lambda KEY: os.getenv(KEY)"],
)
def test_a_variable_without_a_plain_name_is_refused(folder, text):
    with pytest.raises(AnalysisError, match=r"mine\.py, line 4: .*must name each"):
        written(folder, text)


@pytest.mark.parametrize(
    "text",
    [
        LIB + "value = lambda name='limits': importlib.import_module(name).LEAST",
        "\nvalue = lambda name='limits.py': int((HERE.parent / 'lib' / name).read_text()[-2:])",
    ],
)
def test_what_only_running_reveals_is_refused_until_it_is_listed(folder, text):
    with pytest.raises(AnalysisError, match=r"mine\.py, line 5 uses .*lib/limits\.py, .*'selection_files'"):
        value_of(written(folder, text))
    assert value_of(written(folder, text, ["../lib/limits.py"])) == 10


def test_libraries_and_scratch_files_are_no_helpers(folder):
    text = (
        "import tempfile, wave, awkward\nfrom analysis.errors import suggestion\ndef value():\n"
        "    os.environ.update({})\n    with tempfile.NamedTemporaryFile('w') as file:\n"
        "        return open(file.name).read()"
    )
    code = written(folder, text)
    assert (value_of(code), code.files) == ("", [str(folder / "mine.py")])
    assert (list(code.libraries), code.own_modules) == (["awkward"], ["analysis.errors.suggestion"])


def test_a_file_that_is_read_counts_but_none_that_is_written_and_nothing_is_run(folder):
    for name in ("table.json", "log", "kept"):
        (folder / name).touch()
    text = (
        "TABLE = os.path.join(os.path.dirname(__file__), 'table.json')\nCorrectionSet.from_file(TABLE)\n"
        "open(HERE / 'log', mode='a')\nload((HERE / 'kept').unlink())"
    )
    assert written(folder, text).files[1:] == [str(folder / "table.json")]
    assert (folder / "kept").exists()


def test_a_cuts_name_counts_only_where_it_can_matter(folder):
    def blind(text):
        first, second = (written(folder, text.replace("NAME", name)).fingerprint(cut_names=False) for name in "ab")
        return first == second

    assert blind("value = lambda e: Selected(cuts={'NAME': e.x > 1, 'c': e.y > 1})")
    assert not blind("value = lambda e: Selected(cuts={'NAME': e.x > 1, 'a': e.y > 1})")
    assert not blind("value = lambda e: Selected(cuts={'NAME': e.x > 1, **more})")
    assert not blind("value = lambda e: Selected(cuts={'NAME': e.x > 1}).cuts['a']")
    assert not blind("value = lambda e: Selected(cuts={'c': e['NAME'] > 1})")
