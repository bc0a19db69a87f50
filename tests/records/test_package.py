"""Every record can be imported from the package, which loads only the module that it needs."""

import importlib
import pkgutil
import subprocess
import sys

from analysis import records
from tests.tasks.law_runner import ROOT


def test_every_record_can_be_imported_from_the_package():
    for found in pkgutil.iter_modules(records.__path__):
        module = importlib.import_module(f"analysis.records.{found.name}")
        for name, value in vars(module).items():
            if isinstance(value, type) and issubclass(value, records.Record):
                assert getattr(records, name, None) is value, f"add {name} to RECORDS_BY_MODULE"


def test_a_record_that_holds_no_result_of_a_method_needs_no_numpy():
    code = "import sys; from analysis.records import YieldSummary, ScanRecord; assert 'numpy' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True, cwd=ROOT)
