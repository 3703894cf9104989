"""Request bodies, unpacked and held to a size."""

import gzip
import io
import zlib
from urllib.parse import parse_qsl

from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request

MAX_BODY_BYTES = 25 * 2**20  # the most that GitHub puts in a webhook
MAX_FORM_BYTES = 16 * 2**10


async def raw_body(request: Request, limit: int = MAX_BODY_BYTES) -> bytes:
    body = bytearray()
    try:
        async for chunk in request.stream():
            body += chunk
            _check_size(len(body), limit)
    except ClientDisconnect:
        raise HTTPException(400, "The body was cut short.") from None
    return bytes(body)


async def unpacked_body(request: Request) -> bytes:
    encoding = request.headers.get("content-encoding", "identity").lower()
    if encoding not in ("identity", "gzip"):
        raise HTTPException(415, "Send the body as it is, or with `Content-Encoding: gzip`.")
    body = await raw_body(request)
    return await run_in_threadpool(_gunzip, body) if encoding == "gzip" else body


async def form_of(request: Request) -> dict[str, str]:
    return dict(parse_qsl((await raw_body(request, MAX_FORM_BYTES)).decode("latin-1")))


def _gunzip(packed: bytes) -> bytes:
    try:
        body = gzip.GzipFile(fileobj=io.BytesIO(packed)).read(MAX_BODY_BYTES + 1)
    except (OSError, EOFError, zlib.error):
        raise HTTPException(400, "The body is not valid gzip.") from None
    _check_size(len(body), MAX_BODY_BYTES)
    return body


def _check_size(size: int, limit: int) -> None:
    if size > limit:
        raise HTTPException(413, f"The body is over the limit of {limit:,} bytes. Send it in parts.")
