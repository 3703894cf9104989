"""JSON and JSON Lines: one object a run."""

import io
import json
import re
from collections.abc import Iterator
from functools import cache
from itertools import islice
from typing import Any

import polars as pl

from pipegauge._model.errors import InputError
from pipegauge._sources.file_options import FileOptions
from pipegauge._sources.files import limits
from pipegauge._sources.files.columns import is_wanted
from pipegauge._sources.files.paths import check_size
from pipegauge._sources.files.table import FLAW, NUMBER, Layout, Table, check_width
from pipegauge._sources.files.text import Text

_CHUNK_ROWS = 50_000
# Numbers stay text, so that they meet the same rules as in any other file.
_decode = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=str).decode


def starts_as_json(top: bytes) -> bool:
    """A CSV file can start with a bracket too, as in `[Job Name],[Start Time]`."""
    return bool(re.match(rb'\s*(?:(?://|```).*\s+)?(\{\s*["}]|\[\s*[]["{0-9])', top))


def json_table(text: Text, top: bytes, options: FileOptions) -> Table:
    first, _, rest = top.lstrip().partition(b"\n")
    by_line = _is_whole_object(first) and bool(rest.strip())
    if by_line:
        check_size(text.path.stat().st_size, limits.JSON_LINES_BYTES, text.origin, "JSON Lines")
    else:
        check_size(text.path.stat().st_size, limits.JSON_BYTES, text.origin, "one JSON document")
    records = _lines(text) if by_line else enumerate(_document(text), 1)
    wanted = cache(lambda key: is_wanted(key, options))
    keys: dict[str, int] = {}
    frames = []
    while chunk := list(islice(records, _CHUNK_ROWS)):
        objects = [record if isinstance(record, dict) else {} for _, record in chunk]
        for record in objects:
            if not record.keys() <= keys.keys():
                keys |= {key: i for i, key in enumerate((k for k in record if k not in keys), len(keys))}
                check_width(len(keys), text.origin)
        columns = {str(i): [_cell(o.get(key)) for o in objects] for key, i in keys.items() if wanted(key)}
        columns[FLAW] = [None if isinstance(record, dict) else "is not a JSON object" for _, record in chunk]
        frame = pl.DataFrame(columns, schema=dict.fromkeys(columns, pl.String))
        frames.append(frame.with_columns(pl.Series(NUMBER, [number for number, _ in chunk], pl.UInt32)))
    if not keys:
        raise InputError(
            f"{text.origin} holds no runs. JSON input is an array of objects, or one object a line."
        )

    def chunks(layout: Layout) -> Iterator[pl.DataFrame]:
        for frame in frames:
            absent = pl.lit(None, pl.String)
            fields = {name: pl.col(str(i)) if str(i) in frame else absent for name, i in layout.items()}
            nested = fields["pipeline"].str.contains(r'^[\[{]["{]')
            flaw = pl.col(FLAW).fill_null(pl.when(nested).then(pl.lit("has a nested value for a name")))
            yield frame.select(NUMBER, flaw, **fields)

    return Table(text.origin, list(keys), chunks, "line" if by_line else "object", remarks=text.remarks)


def _is_whole_object(line: bytes) -> bool:
    return line.startswith(b"{") and line.rstrip().endswith(b"}")


def _lists_in(wrapper: dict[str, Any]) -> list[list[Any]]:
    return [
        item for item in wrapper.values() if isinstance(item, list) and item and isinstance(item[0], dict)
    ]


def _lines(text: Text) -> Iterator[tuple[int, Any]]:
    for first, block in text.lines():
        for number, line in enumerate(io.BytesIO(block), first):
            if line.strip():
                try:
                    yield number, _parsed(line, f"{text.origin}, line {number}")
                except json.JSONDecodeError:
                    yield number, None


def _document(text: Text) -> list[Any]:
    try:
        document = _parsed(b"".join(text.blocks()), text.origin)
    except json.JSONDecodeError as error:
        place = f"{text.origin}, line {error.lineno}, column {error.colno}"
        raise InputError(f"{place} is not valid JSON: {error.msg}.") from None
    if isinstance(document, dict):  # an API's reply, such as {"runs": [...], "total": 12}
        return max(_lists_in(document), key=len, default=[document])
    return document if isinstance(document, list) else []


def _parsed(source: bytes, place: str) -> Any:
    try:
        value = _decode(source.decode())
        if source.count(b"[") + source.count(b"{") <= limits.NESTING or _is_shallow(value):
            return value
    except RecursionError:
        pass
    raise InputError(f"{place} is nested more than {limits.NESTING} deep, which is the limit.")


def _is_shallow(value: Any) -> bool:
    level = [value]
    for _ in range(limits.NESTING):
        inner = (item for outer in level for item in (outer.values() if isinstance(outer, dict) else outer))
        level = [item for item in inner if isinstance(item, dict | list)]
    return not level


def _cell(value: object) -> str | None:
    if value is None or (isinstance(value, str) and value.isascii()):
        return value
    text = value if isinstance(value, str) else json.dumps(value)
    return text.encode(errors="replace").decode()  # JSON can spell half a surrogate pair
