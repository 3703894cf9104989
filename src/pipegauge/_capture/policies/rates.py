"""How often each resource changes, judged with the help of all the others."""

from collections.abc import Collection
from dataclasses import dataclass
from math import exp

from pipegauge._capture.policies.base import Entry
from pipegauge._capture.policies.settings import DAY

_MEMORY = 90 * DAY
_AFTERGLOW = DAY
_REPEATS = 0.15  # the further changes expected of a resource soon after it changed on its own


@dataclass(slots=True, eq=False)
class Resource(Entry):
    group: str = ""
    hits: float = 0  # checks that found a change, fading
    watched: float = 0  # seconds, fading alike
    heat: float = 0  # hits of its own, not those of a wide change, fading fast
    weight: float = 1  # its share of the steady checks; about 1 for an ordinary resource
    turn: float = 0  # the round of the steady checks in which it comes next

    def observe(self, elapsed: float, changed: bool) -> None:
        kept = exp(-elapsed / _MEMORY)
        self.hits = self.hits * kept + changed
        self.watched = self.watched * kept + (1 - kept) * _MEMORY
        if self.heat:
            self.heat = self.heat * exp(-elapsed / _AFTERGLOW) if self.heat > 1e-4 else 0


class Rates:
    """Empirical Bayes: rates are taken to be gamma-distributed, with the mean and spread observed."""

    def __init__(self, resources: Collection[Resource], interval: float) -> None:
        watched = sum(each.watched for each in resources)
        self.mean = (sum(each.hits for each in resources) + 1) / (watched + 4 * interval)
        spread = sum((each.hits - self.mean * each.watched) ** 2 for each in resources)
        beyond_chance = spread - self.mean * watched
        scale = self.mean**2 * sum(each.watched**2 for each in resources)
        self._shape = min(max(scale / beyond_chance, 0.3), 10) if beyond_chance > 0 else 10

    def usual(self, resource: Resource) -> float:
        """Changes a second."""
        return (resource.hits + self._shape) / (resource.watched + self._shape / self.mean)

    def current(self, resource: Resource) -> float:
        return self.usual(resource) + _REPEATS * resource.heat / _AFTERGLOW
