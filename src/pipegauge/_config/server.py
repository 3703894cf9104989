"""The `[server]` table."""

import re
from datetime import timedelta
from typing import Annotated, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, SecretStr, model_validator

from pipegauge._model.settings import Duration, Names, Settings


def _check_url(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise ValueError("write the dashboard's whole address, like https://pipegauge.example.com.")
    return url.rstrip("/")


def _check_token(token: SecretStr) -> SecretStr:
    # An empty variable must not leave the server open, and a header cannot carry every character.
    if not re.fullmatch(r"[!-~]+", token.get_secret_value()):
        raise ValueError("a token is one word of ASCII, and not empty. `openssl rand -hex 24` makes one.")
    return token


Token = Annotated[SecretStr, AfterValidator(_check_token)]


class ServerSettings(Settings):
    host: str = Field("127.0.0.1", min_length=1)
    port: int = Field(8080, ge=0, le=65_535)
    url: Annotated[str, AfterValidator(_check_url)] | None = None  # where people reach it; alerts link here
    allowed_hosts: Names = ()
    token: Token | None = None
    post_token: Token | None = None  # can only post runs
    check_every: Duration = timedelta(minutes=5)

    @model_validator(mode="after")
    def _post_token_is_the_lesser_one(self) -> Self:
        if self.post_token is not None and self.token in (None, self.post_token):
            raise ValueError("post_token needs a different `token` beside it, to guard everything else.")
        return self
