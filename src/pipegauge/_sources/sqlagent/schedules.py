"""Agent's schedules as cron expressions, where cron can say the same."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date, datetime

_DAILY, _WEEKLY, _MONTHLY, _RELATIVE, _AT_AGENT_START = 4, 8, 16, 32, 64
_SUBDAY_SECONDS = {2: 1, 4: 60, 8: 3600}
_NTH = {1: 1, 2: 2, 4: 3, 8: 4}
_LAST, _ANY_DAY, _WEEKDAY = 16, 8, 9
_DAY = 86_400


@dataclass(frozen=True, slots=True)
class Schedule:
    """A row of sysschedules. Dates are YYYYMMDD and times HHMMSS."""

    enabled: int
    freq_type: int
    freq_interval: int
    freq_subday_type: int
    freq_subday_interval: int
    freq_relative_interval: int
    freq_recurrence_factor: int
    active_start_date: int
    active_end_date: int
    active_start_time: int
    active_end_time: int
    date_modified: datetime
    next_run_date: int  # from sysjobschedules; stale or not, it is one of the schedule's days, or 0

    @property
    def recurs(self) -> bool:
        return self.freq_type in (_DAILY, _WEEKLY, _MONTHLY, _RELATIVE)

    @property
    def is_a_service(self) -> bool:
        """Change capture and replication start with Agent, and are not meant to end."""
        return bool(self.enabled) and self.freq_type == _AT_AGENT_START

    def is_in_force(self, today: int) -> bool:
        return bool(self.enabled) and self.recurs and self.active_start_date <= today <= self.active_end_date


def as_cron(schedules: Iterable[Schedule]) -> tuple[str, ...]:
    """Empty unless every schedule can be said: half a timetable is worse than a learned one."""
    expressions: list[str] = []
    for schedule in schedules:
        days = _days(schedule)
        times = _times(schedule, every_day=days == "* * *")
        if not days or not times:
            return ()
        expressions += (f"{time} {days}" for time in times)
    return tuple(dict.fromkeys(expressions))


def _days(schedule: Schedule) -> str | None:
    """The day-of-month, month and day-of-week fields."""
    interval, factor = schedule.freq_interval, max(schedule.freq_recurrence_factor, 1)
    known = schedule.next_run_date
    anchor = date(known // 10_000, known // 100 % 100, known % 100) if known else None
    if schedule.freq_type == _DAILY:
        if interval == 7 and anchor:
            return f"* * {anchor.isoweekday() % 7}"
        return "* * *" if interval == 1 else None
    if schedule.freq_type == _WEEKLY:
        weekdays = [day for day in range(7) if interval >> day & 1]
        if factor > 1 or not weekdays:
            return None
        return "* * *" if len(weekdays) == 7 else f"* * {_listed(weekdays)}"

    if factor == 1:
        months = "*"
    elif anchor and 12 % factor == 0:
        months = _listed([month for month in range(1, 13) if (month - anchor.month) % factor == 0])
    else:
        return None
    if schedule.freq_type == _MONTHLY:
        return f"{interval} {months} *" if 1 <= interval <= 28 else None  # short months are not documented
    nth, last = _NTH.get(schedule.freq_relative_interval), schedule.freq_relative_interval == _LAST
    if 1 <= interval <= 7 and (nth or last):
        return f"* {months} {interval - 1}{'L' if last else f'#{nth}'}"
    if interval == _ANY_DAY and (nth or last):
        return f"{nth or 'L'} {months} *"
    return f"LW {months} *" if interval == _WEEKDAY and last else None


def _times(schedule: Schedule, every_day: bool) -> list[str]:
    """The minute and hour fields. They hold no `*`, which would make the repeated autumn hour due twice."""
    first, last = _seconds(schedule.active_start_time), _seconds(schedule.active_end_time)
    step = _SUBDAY_SECONDS.get(schedule.freq_subday_type, 0) * schedule.freq_subday_interval
    if step % 60 or step > _DAY or (step and last < first and not every_day):
        return []
    slots = range(first, first + (last - first) % _DAY + 1, step) if step else [first]
    minutes_of: dict[int, set[int]] = defaultdict(set)
    for slot in slots:
        minutes_of[slot // 3600 % 24].add(slot // 60 % 60)
    hours_with = defaultdict(list)
    for hour, minutes in sorted(minutes_of.items()):
        hours_with[_listed(sorted(minutes))].append(hour)
    return [f"{minutes} {_listed(hours)}" for minutes, hours in hours_with.items()]


def _seconds(hhmmss: int) -> int:
    return hhmmss // 10_000 * 3600 + hhmmss // 100 % 100 * 60 + hhmmss % 100


def _listed(values: list[int]) -> str:
    if len(values) > 2 and values[-1] - values[0] == len(values) - 1:
        return f"{values[0]}-{values[-1]}"
    return ",".join(map(str, values))
