"""A learned schedule in words."""

from pipegauge._detect.days import WEEKDAYS
from pipegauge._detect.schedule import monthly
from pipegauge._detect.schedule.rhythm import INTERVAL, MONTHLY, UNKNOWN, WEEKLY
from pipegauge._model.words import duration, ordinal

_WEEKS = {0b1111111: "daily", 0b0011111: "on weekdays", 0b1100000: "at weekends"}


def rhythm_in_words(
    kind: int, gap: int, slots: int, first_time: int, last_time: int, days: int, month_rule: int
) -> str | None:
    first, last = (f"{minutes // 60:02}:{minutes % 60:02}" for minutes in (first_time, last_time))
    if kind == UNKNOWN:
        return None
    if kind == MONTHLY:
        return f"on the {_listed([_day(month_rule, v) for v in range(40) if days >> v & 1])} of the month at {first}"
    if kind != WEEKLY:
        return (
            f"about every {duration(gap)}"
            if kind == INTERVAL
            else f"irregularly, typically {duration(gap)} apart"
        )
    names = [f"{name}s" for number, name in enumerate(WEEKDAYS) if days >> number & 1]
    week = _WEEKS.get(days & 0b1111111) or f"on {_listed(names)}"
    if slots > 2:
        return f"{week}, {slots} times from {first} to {last}"
    return f"{week} at {first}" if slots == 1 else f"{week} at {first} and {last}"


def _day(rule: int, value: int) -> str:
    from_end = "last" if value == 1 else f"{ordinal(value)} last"
    weekday = WEEKDAYS[(value - 1) % 7]
    return {
        monthly.OF_MONTH: ordinal(value),
        monthly.TO_END: f"{from_end} day",
        monthly.BUSINESS: f"{ordinal(value)} business day",
        monthly.BUSINESS_TO_END: f"{from_end} business day",
        monthly.NTH_WEEKDAY: f"{ordinal((value - 1) // 7 + 1)} {weekday}",
        monthly.LAST_WEEKDAY: f"last {weekday}",
    }[rule]


def _listed(names: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
