"""How often each resource changes, judged with the help of all the others. Rates are per second."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from math import exp

from pipegauge._capture.policies.base import Entry
from pipegauge._capture.policies.settings import DAY

_MEMORY = 120 * DAY
_LATER, _SOON = 14 * DAY, DAY  # how long one change goes on suggesting another
_FIRST_GUESS = (8.0, 4.0, 2.0, 1.0)  # imagined acts to each sign's credit
_ACTS_REMEMBERED = 1000


@dataclass(slots=True, eq=False)
class Resource(Entry):
    group: str = ""
    watched: float = 0  # seconds. This and the next four fade with time
    hits: float = 0  # checks that found a change
    acts: float = 0  # the same, but an act that changed many resources is shared among them
    later: float = 0  # acts again, fading faster
    soon: float = 0
    weight: float = 1  # its share of the steady checks; about 1 for an ordinary resource
    turn: float = 0  # the round of the steady checks in which it comes next

    def age(self, elapsed: float) -> None:
        kept = exp(-elapsed / _MEMORY)
        self.watched = self.watched * kept + (1 - kept) * _MEMORY
        if self.hits:
            self.hits, self.acts = self.hits * kept, self.acts * kept
            self.later *= exp(-elapsed / _LATER)
            self.soon *= exp(-elapsed / _SOON)


class Rates:
    def __init__(self, interval: float, saved: Sequence[float] = ()) -> None:
        self._interval = interval
        self.credit = list(saved) or [0.0] * len(_FIRST_GUESS)
        self._share_credit()
        self.fit(())

    def fit(self, resources: Collection[Resource]) -> None:
        """Empirical Bayes: rates are taken to be gamma-distributed, with the mean and spread observed."""
        watched = sum(each.watched for each in resources)
        self._hits = (sum(each.hits for each in resources) + 1) / (watched + 4 * self._interval)
        self._acts = (sum(each.acts for each in resources) + 1) / (watched + 4 * self._interval)
        self.unshared = self._acts / self._hits  # 1 when resources change one at a time
        spread = sum((each.hits - self._hits * each.watched) ** 2 for each in resources)
        beyond_chance = spread - 0.6 * self._hits * watched  # counts that fade vary less than whole ones
        scale = self._hits**2 * sum(each.watched**2 for each in resources)
        self._shape = min(max(scale / beyond_chance, 0.3), 10) if beyond_chance > 0 else 10

    def usual(self, resource: Resource) -> float:
        return (resource.hits + self._shape) / (resource.watched + self._shape / self._hits)

    def urgency(self, resource: Resource) -> float:
        """The rate of the changes that no sweep would find, as a multiple of the mean."""
        return sum(self._signs(resource)) if resource.hits else self._trust[0]

    def hit(self, resource: Resource, share: float) -> None:
        """Credit each sign with its part in foretelling this change. `share` is 1 if it came alone."""
        signs = self._signs(resource)
        kept, each = 1 - share / _ACTS_REMEMBERED, share / sum(signs)
        self.credit = [had * kept + sign * each for had, sign in zip(self.credit, signs, strict=True)]
        self._share_credit()
        resource.hits += 1
        resource.acts += share
        resource.later += share
        resource.soon += share

    def _signs(self, resource: Resource) -> tuple[float, ...]:
        """Four forecasts, each weighted by its record: the mean, and the last months, weeks and day."""
        mean, months, weeks, day = self._trust
        return (
            mean,
            months * resource.acts / (resource.watched + _SOON) / self._acts,
            weeks * resource.later / min(resource.watched + _SOON, _LATER) / self._acts,
            day * resource.soon / _SOON / self._acts,
        )

    def _share_credit(self) -> None:
        counts = [earned + guess for earned, guess in zip(self.credit, _FIRST_GUESS, strict=True)]
        self._trust = [count / sum(counts) for count in counts]
