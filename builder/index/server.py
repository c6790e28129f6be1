"""Serves both trees of the index, with content negotiation, health and metrics."""

import contextlib
import hashlib
import logging
import re
from collections.abc import Sequence

from packaging.utils import canonicalize_name
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse, RedirectResponse, Response
from starlette.routing import BaseRoute, Mount, Route, Router

from builder.config import Settings
from builder.errors import BuilderError
from builder.index import metrics, simple
from builder.index.checked_files import Downloads
from builder.index.login import RequireLogin
from builder.index.tree import Tree
from builder.store import Store, Wheel
from builder.store.wheels import listed
from builder.upstream import File, PackageIndex

JSON = "application/vnd.pypi.simple.v1+json"
HTML = "application/vnd.pypi.simple.v1+html"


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


class Handlers:
    """The routes of one tree."""

    def __init__(self, settings: Settings, store: Store, index: PackageIndex, tree: Tree) -> None:
        self._settings, self._store, self._index = settings, store, index
        self._tree, self._root = tree, tree.root

    def routes(self) -> list[BaseRoute]:
        return [
            Route("/health", self.health),
            Route("/metrics", self.metrics),
            Route("/project/{name}/json", self.project_json),
            Route("/project/{name}/json/", self.project_json),
            Route("/{target}/simple/", self.simple),
            Route("/{target}/simple/{name}/", self.simple),
            Route("/{target}/simple/{name}", _add_slash),
            Mount("/", Downloads(self._tree, self._store)),
        ]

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
        if name:
            return _page(request, self._project_page(target, name, kind).encode(), kind)
        page = "index.json" if kind == JSON else "index.html"
        return _page(request, self._read(target, "simple", page), kind)

    def project_json(self, request: Request) -> Response:
        name = canonicalize_name(request.path_params["name"])
        return _page(request, self._read("project", name, "json", "index.json"), "application/json")

    def _read(self, *parts: str) -> bytes:
        with contextlib.suppress(OSError, ValueError):
            path = self._root.joinpath(*parts).resolve()
            if path.is_relative_to(self._root.resolve()):
                return path.read_bytes()
        raise HTTPException(404)

    def _project_page(self, target: str, name: str, kind: str) -> str:
        wheels, theirs = listed(self._tree.offered(name, target)), []
        if self._settings.serve.list_upstream:
            if target not in self._settings.target_names:
                self._read(target, "simple", "index.json")  # a 404 unless it is a target
            theirs = self._upstreams_files(name, wheels)
            wheels = listed(self._tree.offered(name, target))  # its page may tell of a quarantine
        entries = [*map(simple.upstream_entry, theirs), *map(simple.our_entry, wheels)]
        if not entries:
            raise HTTPException(404)
        if kind != JSON:
            return simple.project_html(name, entries)
        versions = [*(str(file.version) for file in theirs), *(wheel.version for wheel in wheels)]
        return simple.project_json(name, entries, versions)

    def _upstreams_files(self, name: str, wheels: Sequence[Wheel]) -> list[File]:
        if any(wheel.private_sdist for wheel in wheels) or self._store.builds.is_own_project(name):
            return []  # no stranger's project may take its place, even for a board with no login
        try:
            files = self._index.project(name).files
        except BuilderError as error:
            # Half a page would make installers settle on the wrong version.
            logging.getLogger("builder").warning("%s", error.message)
            raise HTTPException(502, "Upstream cannot be read at present.") from None
        ours = {wheel.filename for wheel in wheels}
        return [file for file in files if not file.private and file.filename not in ours]

    def health(self, request: Request) -> Response:
        state = self._store.state
        try:
            paused, polled = state.get("paused"), state.get("last_poll")
        except BuilderError as error:
            return JSONResponse({"status": "error", "detail": error.message}, 503)
        status = "paused" if paused else "ok"
        return JSONResponse({"status": status, "detail": paused, "last_poll": polled})

    def metrics(self, request: Request) -> Response:
        return PlainTextResponse(
            metrics.render(self._store, public=self._tree.public), media_type=metrics.MEDIA_TYPE
        )


def _page(request: Request, body: bytes, kind: str) -> Response:
    etag = f'"{hashlib.sha256(kind.encode() + body).hexdigest()[:32]}"'
    headers = {"ETag": etag, "Vary": "Accept", "Cache-Control": "no-cache"}
    if etag in request.headers.get("If-None-Match", ""):
        return Response(status_code=304, headers=headers)
    return Response(body, headers=headers, media_type=kind)


def application(
    settings: Settings, store: Store, index: PackageIndex, extra: Sequence[BaseRoute] = ()
) -> Starlette:
    """Serve the public tree at the root, and the private one below /private/."""

    def routes(*, public: bool) -> list[BaseRoute]:
        return Handlers(settings, store, index, Tree(store, settings, public=public)).routes()

    trusted, private = settings.serve.trusted_network, Router(routes(public=False))
    return Starlette(
        routes=[
            *extra,
            Route("/worker/{rest:path}", _no_route, methods=["GET", "POST", "PUT"]),
            Route("/private", lambda request: RedirectResponse("private/", 301)),
            Mount("/private", private if trusted else RequireLogin(private, settings.serve.login)),
            *routes(public=not trusted),
        ],
        exception_handlers={BuilderError: _unavailable},
    )


def _add_slash(request: Request) -> Response:
    name = canonicalize_name(request.path_params["name"])
    if not re.fullmatch(r"[a-z0-9-]+", name):
        raise HTTPException(404)
    return RedirectResponse(f"{name}/", 301)


def _unavailable(request: Request, error: Exception) -> Response:
    """Tell the operator what is wrong, and the client only that something is."""
    if isinstance(error, BuilderError):
        logging.getLogger("builder").error("%s %s", error.message, error.remedy)
    return PlainTextResponse("This index cannot serve that at present; its log says why.", 503)


def _no_route(request: Request) -> Response:
    raise HTTPException(404)
