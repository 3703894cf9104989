from dataclasses import replace
from datetime import datetime, timedelta
from itertools import takewhile

import pytest
from cronsim import CronSim
from hypothesis import given
from hypothesis import strategies as st

from pipegauge._model.settings import check_cron
from pipegauge._sources.sqlagent.schedules import Schedule, as_cron

NIGHTLY = Schedule(1, 4, 1, 1, 0, 0, 0, 20200101, 99991231, 20000, 235959, datetime(2020, 1, 1), 0)


def days(kind, interval, relative=0, factor=1, next_run=0):
    changes = {
        "freq_relative_interval": relative,
        "freq_recurrence_factor": factor,
        "next_run_date": next_run,
    }
    return replace(NIGHTLY, freq_type=kind, freq_interval=interval, **changes)


def every(interval, unit, start=0, end=235959, base=NIGHTLY):
    times = {"active_start_time": start, "active_end_time": end}
    return replace(base, freq_subday_type=unit, freq_subday_interval=interval, **times)


@pytest.mark.parametrize(
    ("schedule", "cron"),
    [
        (NIGHTLY, "0 2 * * *"),
        (days(4, 7, next_run=20260614), "0 2 * * 0"),
        (days(8, 1 + 64), "0 2 * * 0,6"),
        (days(16, 15), "0 2 15 * *"),
        (days(16, 1, factor=3, next_run=20260801), "0 2 1 2,5,8,11 *"),
        (days(32, 6, 2), "0 2 * * 5#2"),
        (days(32, 1, 4), "0 2 * * 0#3"),
        (days(32, 2, 8), "0 2 * * 1#4"),
        (days(32, 6, 16), "0 2 * * 5L"),
        (days(32, 8, 4), "0 2 3 * *"),
        (days(32, 8, 16), "0 2 L * *"),
        (days(32, 9, 16), "0 2 LW * *"),
        (every(15, 4), "0,15,30,45 0-23 * * *"),
        (every(1800, 2, 80000, 95959), "0,30 8,9 * * *"),
        (every(2, 8, 220000, 30000), "0 0,2,22 * * *"),
    ],
)
def test_what_cron_can_say(schedule, cron):
    assert as_cron([schedule]) == (check_cron(cron),)


@pytest.mark.parametrize(
    "schedule",
    [
        days(4, 3),
        days(8, 2, factor=2),
        days(16, 31),
        days(16, 1, factor=3),
        days(16, 1, factor=5, next_run=20260801),
        days(32, 9, 1),
        days(32, 10, 16),
        every(10, 2),
        every(1, 8, 220000, 30000, base=days(8, 2)),
    ],
)
def test_one_that_it_cannot_leaves_the_whole_job_to_be_learned(schedule):
    assert as_cron([NIGHTLY, schedule]) == ()


@given(st.integers(5, 700), st.integers(0, 1439), st.integers(0, 1439))
def test_any_interval_gives_agent_s_own_times(minutes, one, other):
    first, last = sorted((one, other))
    schedule = every(minutes, 4, *(at // 60 * 10_000 + at % 60 * 100 for at in (first, last)))
    day = datetime(2026, 6, 15)
    slots = [
        slot
        for cron in as_cron([schedule])
        for slot in takewhile(lambda slot: slot.day == 15, CronSim(cron, day - timedelta(seconds=1)))
    ]
    assert sorted(slots) == [day + timedelta(minutes=at) for at in range(first, last + 1, minutes)]
