"""Progress on standard error: a bar for a person, an occasional line for a log."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from pipegauge._render.text import printable

Report = Callable[[str, int, int | None], None]

_SECONDS_BETWEEN_LINES = 5


@contextmanager
def progress_shown(*, bar: bool = True) -> Iterator[Report]:
    """Turn `bar` off while something else writes to the same terminal."""
    if not (bar and sys.stderr.isatty()):
        yield _lines()
        return

    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeElapsedColumn(),
    )
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as live:
        task = live.add_task("Starting", total=None)
        yield lambda what, done, total: live.update(
            task, description=printable(what), completed=done, total=total
        )


def _lines() -> Report:
    last, said = time.monotonic(), ""

    def report(what: str, done: int, total: int | None) -> None:
        nonlocal last, said
        line = printable(what) + (f": {done:,}" + (f" of {total:,}" if total else "") if done else "")
        if time.monotonic() - last >= _SECONDS_BETWEEN_LINES:
            last = time.monotonic()
            if done != total and line != said:
                print(said := line, file=sys.stderr)

    return report
