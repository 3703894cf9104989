"""Keep credentials out of text that comes from drivers and outside systems."""

import re
from urllib.parse import unquote

from pydantic import SecretStr

# What comes before a secret, the secret, and what comes after it. Polars can run these too.
SPELLED_LIKE_SECRETS = (
    r"(://[^/:@\s]*:)(\S+)(@)",
    r"(?i)((?:password|pwd|secret|token|key|sig|signature)(?:=|%3D))([^\s;&'\"]+)()",
)
MASK = "***"


def scrub(text: object, *secrets: SecretStr | None) -> str:
    """Mask the given secrets, the passwords inside them, and anything else spelled like a password."""
    clean = str(text)
    wholes = [secret.get_secret_value() for secret in secrets if secret]
    parts = [
        found[2] for whole in wholes for rule in SPELLED_LIKE_SECRETS for found in re.finditer(rule, whole)
    ]
    for value in sorted({*wholes, *parts, *map(unquote, parts)}, key=len, reverse=True):
        clean = clean.replace(value, MASK)
    for rule in SPELLED_LIKE_SECRETS:
        clean = re.sub(rule, rf"\1{MASK}\3", clean)
    return clean
