"""Keep credentials out of text that comes from drivers and outside systems."""

import re
from urllib.parse import unquote

from pydantic import SecretStr

_URL_PASSWORD = re.compile(r"://[^/:@\s]*:(\S+)@")
_KEYED_SECRET = re.compile(r"(?i)(?:password|pwd|secret|token|key|sig|signature)(?:=|%3D)([^\s;&'\"]+)")
_MASK = "***"


def scrub(text: object, *secrets: SecretStr | None) -> str:
    """Mask the given secrets, the passwords inside them, and anything else spelled like a password."""
    clean = str(text)
    wholes = [secret.get_secret_value() for secret in secrets if secret]
    parts = [
        part for whole in wholes for rule in (_URL_PASSWORD, _KEYED_SECRET) for part in rule.findall(whole)
    ]
    for value in sorted({*wholes, *parts, *map(unquote, parts)}, key=len, reverse=True):
        clean = clean.replace(value, _MASK)
    for rule in (_URL_PASSWORD, _KEYED_SECRET):
        clean = rule.sub(_mask_group, clean)
    return clean


def _mask_group(match: re.Match[str]) -> str:
    return match.string[match.start() : match.start(1)] + _MASK + match.string[match.end(1) : match.end()]
