"""Options that several commands take."""

from pathlib import Path
from typing import Annotated

import typer

ConfigPath = Annotated[
    Path | None,
    typer.Option("--config", envvar="PIPEGAUGE_CONFIG", metavar="FILE", help="Default: pipegauge.toml."),
]
