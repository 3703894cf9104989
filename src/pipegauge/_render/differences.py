"""What a change changed, field by field."""

import json
from collections.abc import Iterator
from os.path import commonprefix
from typing import Any

_MAX_DEPTH = 6
_MAX_TEXT = 160
_CONTEXT = 30  # characters kept before the place where two long texts part


def differences(before: Any, after: Any) -> list[tuple[str, str | None, str | None]]:
    """Each differing field's path, old value and new value. None is a field that is absent."""
    old, new = (dict(_fields(value, "", 0)) if value is not None else {} for value in (before, after))
    return [
        (path, *_excerpts(old.get(path), new.get(path)))
        for path in old | new
        if old.get(path) != new.get(path)
    ]


def _fields(value: Any, path: str, depth: int) -> Iterator[tuple[str, str]]:
    if value and isinstance(value, dict | list) and depth < _MAX_DEPTH:
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _fields(item, f"{path}.{key}" if path else str(key), depth + 1)
    else:
        yield path, json.dumps(value, ensure_ascii=False)


def _excerpts(old: str | None, new: str | None) -> tuple[str | None, str | None]:
    shared = len(commonprefix([old or "", new or ""]))  # noqa: RUF071 - text, not paths
    start = shared - _CONTEXT if shared > _MAX_TEXT - _CONTEXT else 0

    def cut(text: str | None) -> str | None:
        if text is None:
            return None
        return "…" * bool(start) + text[start : start + _MAX_TEXT] + "…" * (len(text) > start + _MAX_TEXT)

    return cut(old), cut(new)
