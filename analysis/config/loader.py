"""Read analysis.yaml."""

from pathlib import Path

import yaml

from analysis.config.model import Analysis


def load_config(path: str | Path) -> Analysis:
    path = Path(path).absolute()
    return Analysis.model_validate(yaml.safe_load(path.read_bytes()), context={"path": path})
