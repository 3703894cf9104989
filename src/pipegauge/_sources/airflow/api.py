"""Airflow's REST API, versions 2 and 3: signing in, and lists that come back whole."""

import json
from base64 import b64encode
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from http.client import HTTPException
from typing import Any, Generic, TypeVar
from urllib.error import HTTPError
from urllib.parse import urlencode, urljoin
from urllib.request import HTTPRedirectHandler, Request, build_opener

from pydantic import AliasChoices, BaseModel, Field, SecretStr, ValidationError

from pipegauge._model.errors import SourceError
from pipegauge._model.secrets import scrub
from pipegauge._sources.airflow.records import Record
from pipegauge._sources.fitting import first_problem

TIMEOUT_SECONDS = 60
MAX_REPLY_BYTES = 64 * 2**20
_PAGE_SIZES = (100, 71, 43)  # a list that came back short is paged again, with other seams
_LONGEST_LIST = 2_000  # deep offsets are slow for Airflow's database

R = TypeVar("R", bound=Record)
Query = Mapping[str, Any]


class _Page(BaseModel, Generic[R]):
    records: list[R] = Field(validation_alias=AliasChoices("dags", "dag_runs", "task_instances"))
    total_entries: int


class NotFound(SourceError):
    pass


class _StayPut(HTTPRedirectHandler):
    """urllib would take the credentials along to any host."""

    def redirect_request(self, *_: object, **__: object) -> None:
        return None


@dataclass(frozen=True, slots=True)
class Credentials:
    username: str | None = None
    password: SecretStr | None = None
    token: SecretStr | None = None


class Api:
    def __init__(self, url: str, credentials: Credentials) -> None:
        self._url = url
        self._opener = build_opener(_StayPut)
        self._secrets = [credentials.password, credentials.token]
        self._headers = {"Accept": "application/json", "Content-Type": "application/json"}
        self.left_out = 0  # records that Airflow counted but never sent
        self.version = 3
        self._sign_in(credentials)

    def everything(self, kind: type[R], path: str, query: Query) -> list[R]:
        """Airflow 2 lists tasks in no order, so that its pages may repeat some and omit others."""
        found: dict[object, R] = {}
        for size in _PAGE_SIZES:
            first = self._page(kind, path, {**query, "limit": size})
            found |= self._paged(kind, path, {**query, "limit": size}, first)
            if len(found) >= first.total_entries:
                break
        self.left_out += max(first.total_entries - len(found), 0)
        return list(found.values())

    def updated(self, kind: type[R], path: str, query: Query, start: datetime, end: datetime) -> list[R]:
        """What changed between two times. A span is halved until its list is short and comes back whole."""

        def span(start: datetime, end: datetime) -> Query:
            times = {"updated_at_gte": start.isoformat(), "updated_at_lte": end.isoformat()}
            return {**query, **times, "limit": _PAGE_SIZES[0]}

        def within(start: datetime, end: datetime, first: _Page[R]) -> list[R]:
            if first.total_entries <= _LONGEST_LIST:
                found = self._paged(kind, path, span(start, end), first)
                if len(found) >= first.total_entries:
                    return list(found.values())
            middle = start + (end - start) / 2
            early, late = (self._page(kind, path, span(*half)) for half in ((start, middle), (middle, end)))
            no_shorter = min(early.total_entries, late.total_entries) >= first.total_entries
            if no_shorter or end - start < timedelta(seconds=1):
                return self.everything(kind, path, span(start, end))
            return within(start, middle, early) + within(middle, end, late)

        return within(start, end, self._page(kind, path, span(start, end)))

    def _paged(self, kind: type[R], path: str, query: Query, first: _Page[R]) -> dict[object, R]:
        records, page = list(first.records), first
        while page.records and len(records) < first.total_entries:
            page = self._page(kind, path, {**query, "offset": len(records)})  # Airflow caps `limit` silently
            records += page.records
        return {record.key: record for record in records}

    def _page(self, kind: type[R], path: str, query: Query) -> _Page[R]:
        path = f"api/v{self.version - 1}/{path}"
        try:
            return _Page[kind].model_validate(self._call(path, query))  # type: ignore[valid-type]
        except ValidationError as error:
            raise self._error(path, f"did not answer as Airflow does ({first_problem(error)}).") from None

    def _sign_in(self, given: Credentials) -> None:
        password = given.password.get_secret_value() if given.password else ""
        if given.token:
            self._authorize("Bearer", given.token.get_secret_value().strip())
        elif given.username:
            self._authorize("Basic", b64encode(f"{given.username}:{password}".encode()).decode())
        try:
            self._call("api/v2/version")
        except NotFound:
            self.version = 2
        if self.version == 3 and given.username:
            reply = self._call("auth/token", body={"username": given.username, "password": password})
            if not isinstance(reply, dict) or "access_token" not in reply:
                raise self._error("auth/token", "gave no access_token. Set `token` in place of `username`.")
            self._authorize("Bearer", str(reply["access_token"]))

    def _authorize(self, scheme: str, secret: str) -> None:
        if not (secret.isascii() and secret.isprintable()):
            raise SourceError("The Airflow token holds a line break or another character that no token has.")
        self._secrets.append(SecretStr(secret))
        self._headers["Authorization"] = f"{scheme} {secret}"

    def _call(self, path: str, query: Query | None = None, body: object = None) -> object:
        url = f"{self._url}/{path}" + (f"?{urlencode(query, doseq=True)}" if query else "")
        request = Request(url, None if body is None else json.dumps(body).encode(), self._headers)
        try:
            with self._opener.open(request, timeout=TIMEOUT_SECONDS) as reply:
                content = reply.read(MAX_REPLY_BYTES + 1)
        except HTTPError as refusal:
            with refusal:
                kind = NotFound if refusal.code == 404 else SourceError
                raise self._error(path, f"answered {refusal.code}. {self._advice(refusal)}", kind) from None
        except (OSError, HTTPException, ValueError) as error:
            raise self._error(path, f"cannot be reached: {getattr(error, 'reason', error)}.") from None
        if len(content) > MAX_REPLY_BYTES:
            raise self._error(path, f"sent more than {MAX_REPLY_BYTES // 2**20} MB, the limit for a reply.")
        try:
            return json.loads(content)
        except (ValueError, RecursionError):
            raise self._error(path, "did not answer with JSON. Is `url` Airflow's own address?") from None

    def _advice(self, refusal: HTTPError) -> str:
        if 300 <= refusal.code < 400:
            target = urljoin(self._url, refusal.headers.get("Location", "")).partition("?")[0]
            return f"It redirects to {target[:200]}, which is not followed. Set `url` to where Airflow is."
        if refusal.code in (401, 403):
            backend = (
                " Airflow 2 also needs basic_auth in `[api] auth_backends`." if self.version == 2 else ""
            )
            return (
                "Check `username` and `password`, or `token`, and give the user the Viewer role "
                f"(read on DAGs, DAG runs and task instances).{backend}"
            )
        if refusal.code == 400 and self.version == 2:
            return "Pipegauge needs Airflow 2.6 or later."
        if refusal.code == 404:
            return "Set `url` to the address of Airflow's home page, without /api."
        return "Look in the log of Airflow's API server."

    def _error(self, path: str, problem: str, kind: type[SourceError] = SourceError) -> SourceError:
        return kind(scrub(f"{self._url}/{path} {problem}", *self._secrets))
