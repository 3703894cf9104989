"""Reading a source again and again, as checks do."""

import json
from datetime import UTC, datetime

from pipegauge._config.schema import Config
from pipegauge._model.runs import RUN_SCHEMA, Run
from pipegauge._sources.base import Request

NOW = datetime(2026, 6, 15, 12, tzinfo=UTC)


class Reader:
    """Keeps the cursor, as JSON, and the newest copy of every run."""

    def __init__(self, name="main", zone="UTC", **settings):
        self.source = Config.model_validate({"sources": {name: settings}}).sources[name]
        self.name, self.zone = name, zone
        self.cursor, self.reading, self.stored = None, None, {}

    def read(self, now=NOW):
        """The runs of this reading, by start."""
        self.reading = self.source.read(Request(self.name, now, self.zone, self.cursor))
        assert self.reading.runs.schema == RUN_SCHEMA
        self.cursor = json.loads(json.dumps(self.reading.cursor))
        runs = [Run(**row) for row in self.reading.runs.sort("started_at", "pipeline").to_dicts()]
        self.stored |= {(run.pipeline, run.run_id or run.started_at): run for run in runs}
        return runs

    @property
    def notes(self):
        return " ".join(self.reading.notes)

    def runs_of(self, pipeline):
        runs = (run for run in self.stored.values() if run.pipeline == pipeline)
        return sorted(runs, key=lambda run: run.started_at)


def utc(*parts):
    return datetime(*parts, tzinfo=UTC)
