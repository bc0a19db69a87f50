"""analysis.yaml as pydantic models. Every `law run` imports this package, so it never imports numpy."""

from analysis.config.loader import load_config
from analysis.config.model import Analysis

__all__ = ["Analysis", "load_config"]
