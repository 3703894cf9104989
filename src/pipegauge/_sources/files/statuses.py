"""The words that schedulers and people use for how a run ended."""

import re
from collections.abc import Mapping

import polars as pl

from pipegauge._sources.files.cells import cleaned

SKIPPED = "skipped"  # the row is no run: nothing was started
_WORDS = {
    "succeeded": "succeeded success successful succeed ok okay done complete completed finished passed pass "
    "completedsuccessfully warn warning succeededwithwarnings completedwithwarnings s true yes y",
    "failed": "failed failure fail error errored err fatal crashed abend timeout timedout endedunexpectedly "
    "runtimeerror completedwitherrors partialsuccess ko f false no n",
    "cancelled": "cancelled canceled cancel aborted abort killed stopped terminated interrupted",
    "retrying": "retrying retry retried upforretry restarting",
    "running": "running inprogress started executing active processing deferred upforreschedule stopping "
    "cancelling canceling",
    SKIPPED: "skipped skip queued scheduled pending waiting created notstarted notrun disabled removed "
    "upstreamfailed noop",
}
UNKNOWN = "?"
_OUTCOME = pl.Enum([*_WORDS, UNKNOWN])
_MEANINGS = {word: status for status, words in _WORDS.items() for word in words.split()}
_MEANINGS |= dict.fromkeys(("unknown", "?"), UNKNOWN)  # no value in other columns, but no success either


def parse_statuses(text: pl.Series, own_words: Mapping[str, str], exit_codes: bool = False) -> pl.Series:
    """A status, SKIPPED or UNKNOWN for each cell. Digits mean different things in each system."""
    meanings = _MEANINGS | {_key(word): status for word, status in own_words.items()}

    def meaning(cell: str | None, word: str | None) -> str:
        if known := meanings.get(_key(cell or "")):
            return known
        if word is None:
            return "succeeded"
        if exit_codes and re.fullmatch(r"-?\d+(\.0)?", word):
            return "failed" if word.strip("0.") else "succeeded"
        return UNKNOWN

    cells = text.unique()
    return text.replace_strict(cells, list(map(meaning, cells, cleaned(cells))), return_dtype=_OUTCOME)


def _key(word: str) -> str:
    return re.sub(r"[\s_.!]|(?<=.)-", "", word.strip().casefold().removesuffix(".0"))
