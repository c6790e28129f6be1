"""Content negotiation, and pages that a client may keep until they change."""

import hashlib
import re
from collections.abc import Awaitable, Callable

import anyio
from starlette.requests import Request
from starlette.responses import Response

JSON = "application/vnd.pypi.simple.v1+json"
HTML = "application/vnd.pypi.simple.v1+html"
UPSTREAM_THREADS = 40


def negotiate(accept: str) -> str | None:
    """Choose one of our three types by q-value. Wildcards get HTML, which every client reads."""
    weights: dict[str, float] = {}
    for part in (accept.strip() or "*/*").lower().split(",")[:50]:
        kind, _, parameters = part.partition(";")
        quality = re.search(r"q\s*=\s*([01](?:\.\d*)?)", parameters)
        weights[kind.strip().replace(".latest+", ".v1+")] = float(quality[1]) if quality else 1

    def merit(kind: str) -> tuple[float, int]:
        if kind in weights:
            return weights[kind], 2 + (kind == JSON)
        wildcard = weights.get(kind.partition("/")[0] + "/*", weights.get("*/*", 0))
        return wildcard, kind == "text/html"

    best = max((HTML, JSON, "text/html"), key=merit)
    return best if merit(best)[0] > 0 else None


def page(request: Request, body: bytes, kind: str, *, by_agent: bool = False) -> Response:
    """Answer with a page. `by_agent` says that another installer may get another one."""
    etag = f'"{hashlib.sha256(kind.encode() + body).hexdigest()[:32]}"'
    vary = "Accept, User-Agent" if by_agent else "Accept"
    headers = {"ETag": etag, "Vary": vary, "Cache-Control": "no-cache"}
    if etag in request.headers.get("If-None-Match", ""):
        return Response(status_code=304, headers=headers)
    return Response(body, headers=headers, media_type=kind)


def reading_upstream(
    handler: Callable[[Request], Response],
) -> Callable[[Request], Awaitable[Response]]:
    """Give a handler threads of its own, so that a slow upstream holds up no download."""
    limiter = anyio.CapacityLimiter(UPSTREAM_THREADS)

    async def endpoint(request: Request) -> Response:
        return await anyio.to_thread.run_sync(handler, request, limiter=limiter)

    return endpoint
