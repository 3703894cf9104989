"""Judge loads against what their watches saw."""

from datetime import datetime

from sqlalchemy import Connection

from pipegauge._config.schema import Config
from pipegauge._model.verdicts import Judgement


def amend(connection: Connection, config: Config, judgement: Judgement, now: datetime) -> Judgement:
    return judgement
