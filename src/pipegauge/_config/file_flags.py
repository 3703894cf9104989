"""Flags and arguments laid over the `[files]` table."""

from typing import Any

from pipegauge._config.load import explained
from pipegauge._config.schema import Config


def with_file_options(config: Config, given: dict[str, Any]) -> Config:
    """A mapping, such as `columns`, is added to the configured one. Anything else replaces its setting."""
    options = config.files.model_dump()
    for name, value in given.items():
        options[name] = options[name] | value if isinstance(value, dict) else value
    with explained(""):
        return config.model_copy(update={"files": config.files.model_validate(options)})
