"""Small run histories, written in a line."""

from datetime import UTC, datetime, timedelta

from pipegauge._model.runs import Run, run_frame

MONDAY = datetime(2025, 1, 6, 2, tzinfo=UTC)


def daily(name="orders", *, rows=None, seconds=None, days=None, start=MONDAY, **fields):
    """A run on each of `days`, counted from `start`. Other fields map a run's number to its value."""
    size = len(rows if seconds is None else seconds)
    return run_frame(
        Run(
            name,
            start + timedelta(days=float(days[i]) if days is not None else i),
            None if seconds is None or seconds[i] is None else float(seconds[i]),
            None if rows is None or rows[i] is None else int(rows[i]),
            **{field: values[i] for field, values in fields.items() if i in values},
        )
        for i in range(size)
    )
