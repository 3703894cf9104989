"""Who may ask for what. Every request passes here before its body is read."""

import hmac
import ipaddress
import socket
from hashlib import sha256
from urllib.parse import unquote, urlencode, urlsplit

from itsdangerous import TimestampSigner
from pydantic import SecretStr
from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import JSONResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from pipegauge._config.server import ServerSettings
from pipegauge._model.errors import ConfigError
from pipegauge._model.settings import matches

COOKIE = "pipegauge_session"
SESSION_SECONDS = 90 * 86_400
PING = "/ping/"
_OPEN = ("/healthz", "/sign-in", "/static/*", "/webhooks/*")  # a webhook's signature is its token
_POSTING = ("/api/v1/runs", "/api/v1/lineage", "/api/v1/lineage/batch")
_FOR_PROGRAMS = ("/api/*", "/ping/*", "/metrics", "/openapi.json")
_HEADERS = {
    "content-security-policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; "
        "connect-src 'self'; form-action 'self'; frame-ancestors 'none'; base-uri 'none'"
    ),
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",
    "cache-control": "private, no-cache",
}


def check_address(settings: ServerSettings) -> None:
    """Refuse to listen beyond this machine with nothing to keep strangers out."""
    address = _ip_address(settings.host)
    if settings.token is None and settings.host != "localhost" and not (address and address.is_loopback):
        raise ConfigError(
            f"Other machines could reach {settings.host}, so it needs a token. "
            'Add token = "${PIPEGAUGE_TOKEN}" under [server], or leave the host at 127.0.0.1.'
        )


def is_token(given: str, token: SecretStr | None) -> bool:
    return token is not None and hmac.compare_digest(
        given.encode(errors="replace"), token.get_secret_value().encode()
    )


def new_session(token: SecretStr) -> str:
    return _signer(token).sign("signed-in").decode()


def root_of(request: Request) -> str:
    """The way from this page to the top. Links are relative, so a proxy may add a folder in front."""
    return "../" * (request.scope["raw_path"].count(b"/") - 1) or "./"


def for_program(request: Request) -> bool:
    return matches(request.scope["path"], (*_FOR_PROGRAMS, "/webhooks/*", "/healthz"))


def refusal(status: int, detail: str, headers: dict[str, str] | None = None) -> Response:
    return JSONResponse({"detail": detail}, status, headers)


class Access:
    def __init__(self, app: ASGIApp, settings: ServerSettings) -> None:
        self.app, self.settings = app, settings
        self.public = urlsplit(settings.url or "")
        names = ["localhost", settings.host, socket.gethostname(), self.public.hostname or "localhost"]
        self.hosts = [name.lower() for name in (*names, *settings.allowed_hosts)]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        refused = self._refused(Request(scope)) if scope["type"] == "http" else None
        await (refused or self.app)(scope, receive, send_guarded)

    def _refused(self, request: Request) -> Response | None:
        path = request.scope["path"]
        if not self._is_our_host(request.headers.get("host", "")):
            return refusal(400, "Unknown Host. Name it in `url` or `allowed_hosts` under [server].")
        is_ping = path.startswith(PING)
        if (is_ping or request.method not in ("GET", "HEAD")) and self._is_cross_site(request):
            return refusal(403, "A page of another site may not change anything here.")
        token = self.settings.token
        if token is None or matches(path, _OPEN) or (is_ping and self._take_ping_key(request.scope)):
            return None
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        given = given.strip() if scheme.lower() == "bearer" else ""
        if is_token(given, token) or _has_session(request, token):
            return None
        if is_token(given, self.settings.post_token):
            may = is_ping or (request.method == "POST" and path in _POSTING)
            return None if may else refusal(403, "This token can only post runs.")
        if not for_program(request) and "text/html" in request.headers.get("accept", ""):
            query = request.scope["query_string"].decode("latin-1")
            page = path[1:] + (query and f"?{query}") if request.method == "GET" else ""
            return RedirectResponse(f"{root_of(request)}sign-in?{urlencode({'next': page})}", 303)
        detail = "The token is missing or wrong. Send it as `Authorization: Bearer`."
        return refusal(401, detail, {"www-authenticate": "Bearer"})

    def _is_our_host(self, header: str) -> bool:
        """A stranger's name can be pointed at this machine (DNS rebinding). A bare address cannot."""
        name = header[1:].partition("]")[0] if header.startswith("[") else header.partition(":")[0]
        return matches(name.lower(), self.hosts) or _ip_address(name) is not None

    def _is_cross_site(self, request: Request) -> bool:
        """Browsers say where a request comes from. Other clients send neither header."""
        if site := request.headers.get("sec-fetch-site"):
            return site not in ("same-origin", "none")
        origin = request.headers.get("origin")
        ours = {request.headers["host"], self.public.netloc} - {""}
        return origin is not None and origin.partition("://")[2] not in ours

    def _take_ping_key(self, scope: Scope) -> bool:
        """Accept `/ping/KEY/NAME` from clients that cannot set a header, and let the key go no further."""
        key, slash, rest = scope["raw_path"].decode("latin-1").removeprefix(PING).partition("/")
        if not (slash and is_token(unquote(key), self.settings.post_token)):
            return False
        scope.update(raw_path=(PING + rest).encode("latin-1"), path=PING + unquote(rest))
        return True


def _signer(token: SecretStr) -> TimestampSigner:
    return TimestampSigner(token.get_secret_value(), salt=COOKIE, digest_method=sha256)


def _has_session(request: Request, token: SecretStr) -> bool:
    return _signer(token).validate(request.cookies.get(COOKIE, ""), max_age=SESSION_SECONDS)


def _ip_address(text: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(text)
    except ValueError:
        return None
