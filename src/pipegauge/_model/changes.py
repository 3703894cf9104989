"""A captured change, and how a watch is doing."""

import json
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from pipegauge._model.errors import PipegaugeError


@dataclass(frozen=True, slots=True)
class Change:
    """One entry of the change log. Ids rise in the order in which changes were stored."""

    id: int
    watch: str
    resource: str
    kind: str  # created, updated or deleted
    seen_at: datetime
    data: dict[str, Any]  # `before`, `after`, and what the kind of watch adds

    def to_json(self) -> str:
        """One line, in ASCII, so that it is safe in any terminal and pipe."""
        fields = {"id": self.id, "watch": self.watch, "resource": self.resource, "kind": self.kind}
        return json.dumps(fields | {"seen_at": self.seen_at.isoformat(), "data": self.data})


@dataclass(frozen=True, slots=True)
class WatchStatus:
    """Counts are of the last 24 hours."""

    name: str
    type: str
    state: str  # running, failing, stopped or never run
    resources: int
    lag_seconds: float | None  # how long the most overdue check has waited
    requests: int
    budget: float | None  # requests a day, for all resources
    saved: int  # against checking everything every `min_interval`
    not_modified: int  # requests answered without a body
    errors: int
    changes: int
    undelivered: int  # changes that `on_change` has yet to take
    checked_at: datetime | None
    changed_at: datetime | None
    problems: tuple[str, ...]  # what is failing now
    warnings: tuple[str, ...]


class WebhookRefused(PipegaugeError):
    """A delivery was not stored. `status` is the HTTP status to answer with."""

    def __init__(self, message: str, status: int = 400) -> None:
        super().__init__(message)
        self.status = status
