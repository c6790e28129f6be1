"""Serves the index directory, with content negotiation, health and metrics."""

import contextlib
import hashlib
import re
from collections.abc import Sequence

from packaging.utils import canonicalize_name
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse, RedirectResponse, Response
from starlette.routing import BaseRoute, Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import Scope

from builder.config import Settings
from builder.errors import BuilderError
from builder.index import metrics, simple
from builder.store.store import Store
from builder.text import redact
from builder.upstream.index import PackageIndex

JSON = "application/vnd.pypi.simple.v1+json"
HTML = "application/vnd.pypi.simple.v1+html"
_TEXT = "text/plain; charset=utf-8"
_TYPES = {".whl": "application/octet-stream", ".metadata": _TEXT, ".txt": _TEXT}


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


class Files(StaticFiles):
    """Serves the files. Starlette refuses any path or link that leads outside the directory."""

    async def get_response(self, path: str, scope: Scope) -> Response:
        if "\0" in path or len(path) > 600 or re.search(r"(^|/)\.[^/]", path):
            raise HTTPException(404)
        try:
            response = await super().get_response(path, scope)
        except OSError:
            raise HTTPException(404) from None
        suffix = path[path.rfind(".") :]
        if response.status_code == 200 and suffix in _TYPES:
            response.headers["Content-Type"] = _TYPES[suffix]
        lasting = suffix in (".whl", ".metadata") or path.startswith("inputs/")
        response.headers["Cache-Control"] = "max-age=31536000, immutable" if lasting else "no-cache"
        response.headers["X-Content-Type-Options"] = "nosniff"
        return response


class Handlers:
    """The routes that are more than a file."""

    def __init__(self, settings: Settings, store: Store, index: PackageIndex) -> None:
        self._settings, self._store, self._index = settings, store, index
        self._root = store.root / "index"

    def simple(self, request: Request) -> Response:
        target, typed = request.path_params["target"], request.path_params.get("name", "")
        name = canonicalize_name(typed)
        if not re.fullmatch(r"[a-z0-9][\w.-]{0,60}", target) or not re.fullmatch(
            r"([a-z0-9][a-z0-9-]{0,199})?", name
        ):
            raise HTTPException(404)
        if name != typed:
            return RedirectResponse(f"../{name}/", 301)
        kind = negotiate(request.query_params.get("format") or request.headers.get("Accept", ""))
        if kind is None:
            raise HTTPException(406, f"Ask for {JSON} or text/html.")
        if name and self._settings.serve.list_upstream:
            return _page(request, self._merged(target, name, kind).encode(), kind)
        page = "index.json" if kind == JSON else "index.html"
        return _page(request, self._read(target, "simple", name, page), kind)

    def project_json(self, request: Request) -> Response:
        name = canonicalize_name(request.path_params["name"])
        return _page(request, self._read("project", name, "json", "index.json"), "application/json")

    def _read(self, *parts: str) -> bytes:
        with contextlib.suppress(OSError, ValueError):
            path = self._root.joinpath(*parts).resolve()
            if path.is_relative_to(self._root.resolve()):
                return path.read_bytes()
        raise HTTPException(404)

    def _merged(self, target: str, name: str, kind: str) -> str:
        self._read(target, "simple", "index.json")
        wheels = self._store.wheels.of_project(name, target)
        ours = {wheel.filename for wheel in wheels}
        try:
            # Wheels from local sdists must not be outbid by a stranger's higher version.
            own_name = any(wheel.private for wheel in wheels)
            listed = () if own_name else self._index.project(name).files
        except BuilderError as error:
            # Half a page would make installers settle on the wrong version.
            raise HTTPException(502, redact(error.message)) from None
        theirs = [file for file in listed if not file.private and file.filename not in ours]
        entries = [*map(simple.upstream_entry, theirs), *map(simple.our_entry, wheels)]
        if not entries:
            raise HTTPException(404)
        if kind != JSON:
            return simple.project_html(name, entries)
        versions = [*(str(file.version) for file in theirs), *(wheel.version for wheel in wheels)]
        return simple.project_json(name, entries, versions)

    def health(self, request: Request) -> Response:
        state = self._store.state
        try:
            paused, polled = state.get("paused"), state.get("last_poll")
        except BuilderError as error:
            return JSONResponse({"status": "error", "detail": error.message}, 503)
        status = "paused" if paused else "ok"
        return JSONResponse({"status": status, "detail": paused, "last_poll": polled})

    def metrics(self, request: Request) -> Response:
        return PlainTextResponse(metrics.render(self._store), media_type=metrics.MEDIA_TYPE)


def _page(request: Request, body: bytes, kind: str) -> Response:
    etag = f'"{hashlib.sha256(kind.encode() + body).hexdigest()[:32]}"'
    headers = {"ETag": etag, "Vary": "Accept", "Cache-Control": "no-cache"}
    if etag in request.headers.get("If-None-Match", ""):
        return Response(status_code=304, headers=headers)
    return Response(body, headers=headers, media_type=kind)


def application(
    settings: Settings, store: Store, index: PackageIndex, extra: Sequence[BaseRoute] = ()
) -> Starlette:
    handlers = Handlers(settings, store, index)
    return Starlette(
        routes=[
            *extra,
            Route("/health", handlers.health),
            Route("/metrics", handlers.metrics),
            Route("/project/{name}/json", handlers.project_json),
            Route("/project/{name}/json/", handlers.project_json),
            Route("/{target}/simple/", handlers.simple),
            Route("/{target}/simple/{name}/", handlers.simple),
            Route("/{target}/simple/{name}", _add_slash),
            Route("/worker/{rest:path}", _no_route, methods=["GET", "POST", "PUT"]),
            Mount("/", Files(directory=store.root / "index", html=True, check_dir=False)),
        ]
    )


def _add_slash(request: Request) -> Response:
    name = canonicalize_name(request.path_params["name"])
    if not re.fullmatch(r"[a-z0-9-]+", name):
        raise HTTPException(404)
    return RedirectResponse(f"{name}/", 301)


def _no_route(request: Request) -> Response:
    raise HTTPException(404)
