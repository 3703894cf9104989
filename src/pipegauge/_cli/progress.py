"""Progress on standard error: a bar for a person, an occasional line for a log."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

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
            task, description=_plain(what), completed=done, total=total
        )


def _lines() -> Report:
    last = time.monotonic()

    def report(what: str, done: int, total: int | None) -> None:
        nonlocal last
        if time.monotonic() - last >= _SECONDS_BETWEEN_LINES and done != total:
            last = time.monotonic()
            print(f"{_plain(what)}: {done:,}" + (f" of {total:,}" if total else ""), file=sys.stderr)

    return report


def _plain(text: str) -> str:
    from pipegauge._render.text import printable

    return printable(text)
