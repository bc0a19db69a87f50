from pathlib import Path

import pytest
import yaml

import analysis.demo
from analysis.config import load_config


@pytest.fixture
def demo(tmp_path):
    """Load the demo's configuration, with some top-level keys replaced by a value or by a function of the old one."""

    def load(**changes):
        content = yaml.safe_load(Path(analysis.demo.__file__).with_name("analysis.yaml").read_text())
        for key, change in changes.items():
            content[key] = change(content[key]) if callable(change) else change
        path = tmp_path / "analysis.yaml"
        path.write_text(yaml.safe_dump({key: value for key, value in content.items() if value is not None}))
        return load_config(path)

    return load
