"""The live scheduler: it asks a policy what is due, has it checked, and saves what was found.

It keeps nothing that the store cannot give back. So the cure for any failure of the store, a lost
lease or a clock that steps back is the same as for a crash: start a new one.
"""

import asyncio
import time
from collections import OrderedDict, defaultdict
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice

from pipegauge._capture.checker import Checked, Checker
from pipegauge._capture.effort import backoff, in_thread
from pipegauge._capture.ledger import Ledger, Page, Seen
from pipegauge._capture.policies import make_policy
from pipegauge._capture.settings import Watch
from pipegauge._capture.standing import Standing
from pipegauge._model import clock

_SAVE_SECONDS = 0.25
_REPORT_SECONDS = 5
_STEP_BACK_SECONDS = 2  # a smaller step is waited out
_MAX_UNSAVED_BYTES = 2**20  # of bodies. Parsed and on their way to the store, they take many times that
_CHUNK = 5000


class ClockSteppedBack(Exception):
    """What was planned lies too far ahead now."""


class Scheduler:
    def __init__(self, name: str, watch: Watch, checker: Checker, ledger: Ledger, timezone: str) -> None:
        self._watch, self._checker, self._ledger = watch, checker, ledger
        self._time = clock.now().timestamp()
        self._policy = make_policy(watch, self._time, timezone)
        self.standing = Standing(name, watch)
        # A lane for each host, so that one that is slow or paused holds up no other.
        self._lanes: defaultdict[str, OrderedDict[str, float]] = defaultdict(OrderedDict)
        self._workers: defaultdict[str, int] = defaultdict(int)
        self._checking: dict[str, float] = {}  # like the lanes, with the time at which each was taken
        self._seen: list[Seen] = []
        self._copies: set[str] = set()
        self._dirty: set[str] = set()
        self._unsaved_bytes = 0
        self._saving: asyncio.Future[None] | None = None
        self._nudge = asyncio.Event()
        self._sleeps_until = 0.0

    async def run(self) -> None:
        """Check and save until cancelled, and then save once more."""
        state, report = await in_thread(self._ledger.load)
        self._policy.restore(state)
        self.standing.checked = report.get("checked")
        await self._add(await self._checker.begin(report, self._ledger))
        try:
            async with asyncio.TaskGroup() as self._tasks:
                self._tasks.create_task(self._keep_saving())
                self._tasks.create_task(self._keep_listening())
                await self._keep_dispatching()
        except ExceptionGroup as failures:
            raise failures.exceptions[0] from None
        finally:
            await self._checker.close()
            with suppress(Exception):  # what is not saved is seen again
                await (self._saving or asyncio.sleep(0))
                await self._save(report=True, stopped=True)

    def _now(self) -> float:
        now = clock.now().timestamp()
        if now < self._time - _STEP_BACK_SECONDS:
            raise ClockSteppedBack
        self._time = max(self._time, now)
        return self._time

    async def _add(self, resources: Iterable[str]) -> None:
        remaining = iter(resources)
        while chunk := list(islice(remaining, _CHUNK)):
            saved, now = await in_thread(self._ledger.schedules, chunk), self._now()
            for resource in chunk:
                state = saved.get(resource, {})
                resumes = self._checker.resume(resource, state.get("known"))
                planned = state.get("plan") if resumes else None
                self._policy.add(resource, now, group=self._checker.group(resource), state=planned)

    async def _keep_dispatching(self) -> None:
        while True:
            now = self._now()
            for resource in self._policy.take(now, _CHUNK):
                if (until := self._checker.rests_until(resource, now)) > now:
                    self._policy.postpone(resource, until)
                    continue
                lane = self._checker.lane(resource)
                self._lanes[lane][resource] = now
                if self._workers[lane] < self._checker.width:
                    self._workers[lane] += 1
                    self._tasks.create_task(self._work(lane))
            # It looks at the clock every second, and not so often that it takes resources one by one.
            self._sleeps_until = min(self._policy.next_due(), now + 1)
            self._nudge.clear()
            await asyncio.sleep(0.005)
            with suppress(TimeoutError):
                async with asyncio.timeout(self._sleeps_until - self._now()):
                    await self._nudge.wait()

    async def _work(self, lane: str) -> None:
        waiting = self._lanes[lane]
        while waiting:
            if self._unsaved_bytes > _MAX_UNSAVED_BYTES:
                await asyncio.sleep(_SAVE_SECONDS / 5)
                continue
            resource, self._checking[resource] = waiting.popitem(last=False)
            checked = await self._checker.check(resource)
            del self._checking[resource]
            self._take_in(resource, checked)
            if checked.added:
                await self._add(checked.added)
            for other in checked.suspects:
                self._policy.hurry(other, self._now())
            if self._policy.next_due() < self._sleeps_until:
                self._nudge.set()
        self._workers[lane] -= 1

    def _take_in(self, resource: str, checked: Checked) -> None:
        # First, and without a pause: the checker already holds the validators of this content.
        self._seen += checked.seen
        if checked.initial:
            self._copies.update(one.key for one in checked.seen)
        self._dirty.add(resource)
        self._unsaved_bytes += checked.size
        now = self._now()
        failures = self.standing.note(resource, checked, now)
        if checked.dropped:
            self._policy.remove(resource)
        elif failures:
            first = min(self._watch.shortest, self._checker.patience / 10, 60)
            most = min(max(self._checker.patience, self._watch.steady), self._watch.longest)
            self._policy.postpone(resource, now + backoff(failures, first, most))
        else:
            self._policy.record(resource, now, checked.changed)

    async def _keep_listening(self) -> None:
        while True:
            calls, now = await in_thread(self._ledger.calls), self._now()
            for watch, resource in calls.changed:
                self._policy.changed_in(watch, resource, now)
            for resource in calls.woken:
                if resource in self._policy and resource in (
                    lane := self._lanes[self._checker.lane(resource)]
                ):
                    lane.move_to_end(resource, last=False)
                else:
                    self._policy.hurry(resource, now)
            if calls.changed or calls.woken:
                self._nudge.set()
            await asyncio.sleep(_SAVE_SECONDS)

    async def _keep_saving(self) -> None:
        reported, was = -float("inf"), None
        while True:
            await asyncio.sleep(_SAVE_SECONDS)
            state = self.standing.is_failing(len(self._policy)), self.standing.checked is None
            if report := state != was or time.monotonic() - reported >= _REPORT_SECONDS:
                reported, was = time.monotonic(), state
            if report or self._dirty:
                await self._save(report=report)

    async def _save(self, *, report: bool, stopped: bool = False) -> None:
        schedules = {
            resource: {"plan": self._policy.state_of(resource), "known": self._checker.known(resource)}
            if resource in self._policy
            else None
            for resource in self._dirty
        }
        spent = self.standing.spent(len(self._policy), self._checker.counts)
        page = Page(self._seen, schedules, spent, self._copies)
        self._seen, self._copies, self._dirty, self._unsaved_bytes = [], set(), set(), 0
        if report:
            queues = self._checking, *self._lanes.values()
            oldest = min((min(queue.values()) for queue in queues if queue), default=None)
            page.policy = self._policy.state()
            page.report, page.healthy = self.standing.report(len(self._policy), oldest, self._time)
            page.report = {**page.report, **self._checker.report(), "stopped": stopped}
        self._saving = in_thread(self._ledger.save_page, page)
        await asyncio.shield(self._saving)
