"""Post single runs at a steady rate, kill the server in the middle, and count what the store holds.

    python benchmarks/ingest.py [--rate 500] [--seconds 60] [--store URL]

Runs leave on a timetable, whether or not earlier ones have been answered. One that gets no answer is
sent again, as a careful client would, and one that is acknowledged never is. A latency runs from the
run's place in the timetable, so it includes any queueing. The server judges the runs as they come.
"""

import argparse
import asyncio
import sys
import tempfile
import time
from collections import Counter
from datetime import UTC, datetime
from pathlib import Path

import aiohttp
import numpy as np
import sqlalchemy
from serving import Server

CONNECTIONS = 500
PIPELINES = 1_000


async def post_all(server: Server, rate: int, seconds: int) -> tuple[np.ndarray, np.ndarray, float, float]:
    """When each run was due and when it was acknowledged, and when the server died and came back."""
    due = np.arange(rate * seconds) / rate
    answered = np.full(due.size, np.nan)
    up = asyncio.Event()
    up.set()
    began = time.monotonic()

    def elapsed() -> float:
        return time.monotonic() - began

    async def post(session: aiohttp.ClientSession, number: int) -> None:
        run = {
            "pipeline": f"pipeline-{number % PIPELINES}",
            "run_id": str(number),
            "started_at": datetime.now(UTC).isoformat(),
            "rows": 10_000 + number % 97,
            "duration_seconds": 60 + number % 7,
        }
        for _ in range(100):
            await up.wait()
            try:
                async with session.post("/api/v1/runs", json=run) as reply:
                    reply.raise_for_status()
                    await reply.read()
                answered[number] = elapsed()
                return
            except aiohttp.ClientError:
                await asyncio.sleep(0.1)

    async def kill() -> tuple[float, float]:
        await asyncio.sleep(seconds / 2)
        up.clear()
        died = elapsed()
        server.kill()
        await asyncio.to_thread(server.start)
        up.set()
        return died, elapsed()

    connector = aiohttp.TCPConnector(limit=CONNECTIONS)
    async with (
        aiohttp.ClientSession(server.url, connector=connector) as session,
        asyncio.TaskGroup() as tasks,
    ):
        outage = tasks.create_task(kill())
        for number, at in enumerate(due):
            await asyncio.sleep(max(at - elapsed(), 0))
            tasks.create_task(post(session, number))
    return due, answered, *outage.result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rate", type=int, default=500)
    parser.add_argument("--seconds", type=int, default=60)
    parser.add_argument(
        "--store", help="An empty PostgreSQL database. Default: SQLite, in a temporary folder."
    )
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        with Server(Path(folder), given.store) as server:
            due, answered, died, back = asyncio.run(post_all(server, given.rate, given.seconds))
        engine = sqlalchemy.create_engine(server.store)
        with engine.connect() as connection:
            stored = Counter(map(int, connection.scalars(sqlalchemy.text("select run_id from runs"))))
        engine.dispose()
    acknowledged = np.flatnonzero(~np.isnan(answered))
    lost = sum(number not in stored for number in acknowledged)
    doubled = sum(copies > 1 for copies in stored.values())
    took = np.nanmax(answered)
    median, slow = np.percentile((answered - due)[answered < died], [50, 99]) * 1000
    print(f"{acknowledged.size:,} of {due.size:,} acknowledged: {acknowledged.size / took:.0f} a second")
    print(f"latency before the kill: median {median:.0f} ms, 99th percentile {slow:.0f} ms")
    print(f"killed at {died:.1f} s, listening again at {back:.1f} s")
    print(f"stored {stored.total():,}, lost {lost}, doubled {doubled}")
    sys.exit(1 if lost or doubled or acknowledged.size < due.size else 0)


if __name__ == "__main__":
    main()
