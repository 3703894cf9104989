"""The times of day and days of the week at which a watch's changes come."""

from math import exp, sqrt

from pipegauge._capture.policies.settings import DAY

_BIN = 1800
_DAILY = DAY // _BIN
_WEEKLY = 7 * _DAILY
_MEMORY = 60 * DAY
_CALMEST, _BUSIEST = 0.25, 3.0  # paces, as multiples of the mean


class Rhythm:
    def __init__(self, now: float, saved: dict[str, list[float]] | None = None) -> None:
        self._hours = saved["hours"] if saved else [0.0] * _DAILY
        self._days = saved["days"] if saved else [0.0] * 7
        self._drawn = now
        self._draw(now)

    def state(self) -> dict[str, list[float]]:
        return {"hours": [round(x, 3) for x in self._hours], "days": [round(x, 3) for x in self._days]}

    def learn(self, start: float, end: float) -> None:
        """A change came between these times: credit each half hour by how likely it was to be the one."""
        if not 0 < end - start < 7 * DAY:
            return
        odds = [
            (at, self._odds[at % _WEEKLY] * (min(end, (at + 1) * _BIN) - max(start, at * _BIN)))
            for at in range(int(start // _BIN), int(end // _BIN) + 1)
        ]
        total = sum(odd for _, odd in odds)
        for at, odd in odds:
            self._hours[at % _DAILY] += odd / total
            self._days[at // _DAILY % 7] += odd / total
        if end - self._drawn >= _BIN:
            self._draw(end)

    def after(self, now: float, wait: float) -> float:
        """When a wait of so many seconds at the mean pace is over."""
        weeks, wait = divmod(wait, 7 * DAY)
        now += weeks * 7 * DAY
        while True:
            at = int(now // _BIN)
            pace, end = self._paces[at % _WEEKLY], (at + 1) * _BIN
            if wait <= (end - now) * pace:
                return now + wait / pace
            now, wait = end, wait - (end - now) * pace

    def _draw(self, now: float) -> None:
        kept, self._drawn = exp((self._drawn - now) / _MEMORY), now
        self._hours = [x * kept for x in self._hours]
        self._days = [x * kept for x in self._days]
        # The added counts keep a few changes from passing for a pattern.
        self._odds = [(day + 4) * (hour + 0.5) for day in self._days for hour in self._hours]
        # The mean delay is least when checks follow the square root of the rate of change.
        roots = _mean_one([sqrt(odd) for odd in self._odds])
        self._paces = _mean_one([min(max(root, _CALMEST), _BUSIEST) for root in roots])


def _mean_one(values: list[float]) -> list[float]:
    mean = sum(values) / len(values)
    return [value / mean for value in values]
