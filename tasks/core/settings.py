"""The option --set, which may be given several times."""

import json
from typing import Any

import luigi

from analysis.config.layers import split_settings


class SettingsParameter(luigi.Parameter):
    """Holds a tuple of `KEY=VALUE` texts. From Python it takes one such text, or a list of them."""

    @classmethod
    def _parser_kwargs(cls, param_name: str, task_name: str | None = None) -> dict[str, Any]:
        """luigi asks this of each kind of parameter. Its own answer would keep only the last --set."""
        return super()._parser_kwargs(param_name, task_name) | {"action": "append", "metavar": "KEY=VALUE"}

    def parse(self, given: Any) -> tuple[str, ...]:
        is_serialized = isinstance(given, str) and given.startswith("[")
        return self.normalize(json.loads(given) if is_serialized else given)

    def normalize(self, given: Any) -> tuple[str, ...]:
        settings = []
        for text in [given] if isinstance(given, str) else given:
            settings += split_settings(text) if text else []
        return tuple(settings)

    def serialize(self, settings: Any) -> str:
        return json.dumps(settings)
