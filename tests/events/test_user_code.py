import os
import shutil
import sys

import pyarrow as pa
import pyarrow.parquet as pq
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


@pytest.mark.parametrize(
    ("name", "prelude"),
    [
        ("'sf/2018.parquet'", ""),
        ("f'sf/{era}.parquet'", ""),
        ("'sf/%s.parquet' % era", ""),
        ("'sf/{}.parquet'.format(era)", ""),
        ("os.path.join('sf', era + '.parquet')", ""),
        ("HERE.parent / 'sf' / f'{era}.parquet'", ""),
        ("FILES[era]", "FILES = {'2018': 'sf/2018.parquet'}"),
        ("os.environ['MY_TABLE']", ""),
        ("'/'.join(['sf', era]) + '.' + 'parquet'.lower()", "OPTION"),
    ],
)
def test_a_file_that_compiled_code_opens_is_tracked_and_a_job_reads_its_copy(
    folder, tmp_path, monkeypatch, name, prelude
):
    def code_for(factor):
        pq.write_table(pa.table({"factor": [factor]}), table)
        options = {"tables": ["sf/2018.parquet"]} if prelude == "OPTION" else None
        return user_code("mine.py:value", folder, options=options)

    table = tmp_path / "sf/2018.parquet"
    table.parent.mkdir()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MY_TABLE", "sf/2018.parquet")
    reading = f"value = lambda era='2018': pq.ParquetFile({name}).read()['factor'][0].as_py()"
    written(folder, f"import pyarrow.parquet as pq\nOPTION = None\n{prelude}\n{reading}")
    code = code_for(1)
    before, job = code.fingerprint(), in_a_job(code, tmp_path / "job")
    assert code_for(1).fingerprint() == before
    assert code_for(2).fingerprint() != before
    assert value_of(code) == 2
    monkeypatch.chdir(folder)
    assert (value_of(job), job.fingerprint(), os.getcwd()) == (1, before, str(folder))


def test_what_the_code_writes_or_uses_only_as_a_script_is_not_tracked(folder, monkeypatch):
    monkeypatch.chdir(folder)
    for name in ("debug_1.parquet", "counts.txt", "mine.log", "test.root", "other.json"):
        (folder / name).touch()
    text = (
        "COUNTS = HERE / 'counts.txt'\nlogging.basicConfig(filename='mine.log')\ndef value(frame, n):\n"
        "    path = f'debug_{n}.parquet'\n    frame.to_parquet(path)\n    COUNTS.open('a')\n"
        "    from_file(HERE / 'sf' / f'{n}.json')\nif __name__ == '__main__':\n    uproot.open('test.root')"
    )
    assert written(folder, text).files == [str(folder / "mine.py")]


def test_a_cuts_name_counts_only_where_it_can_matter(folder):
    def blind(text):
        first, second = (written(folder, text.replace("NAME", name)).fingerprint(named_cuts=()) for name in "ab")
        return first == second

    assert blind("value = lambda e: Selected(cuts={'NAME': e.x > 1, 'c': e.y > 1})")
    assert not blind("value = lambda e: Selected(cuts={'NAME': e.x > 1, 'a': e.y > 1})")
    assert not blind("value = lambda e: Selected(cuts={'NAME': e.x > 1, **more})")
    assert not blind("value = lambda e: Selected(cuts={'NAME': e.x > 1}).cuts['a']")
    assert not blind("value = lambda e: Selected(cuts={'c': e['NAME'] > 1})")
