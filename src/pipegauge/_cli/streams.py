"""The log on standard error, and a standard output whose reader may leave."""

import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import typer

from pipegauge._render.text import printable


class _Plain(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return printable(super().format(record))


@contextmanager
def log_shown() -> Iterator[None]:
    """Our own log alone, and as plain text: it quotes what outside systems said."""
    log, handler = logging.getLogger("pipegauge"), logging.StreamHandler(sys.stderr)
    handler.setFormatter(_Plain("%(asctime)s %(levelname)s %(message)s"))
    level = log.level
    log.setLevel(logging.INFO)
    log.addHandler(handler)
    try:
        yield
    finally:
        log.removeHandler(handler)
        log.setLevel(level)


@contextmanager
def piped() -> Iterator[None]:
    """Exit with 2 if the reader leaves, as `| head` does. Typer would exit with 1, which means anomalies."""
    try:
        yield
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python complains as it exits
        raise typer.Exit(2) from None
