"""Puts together the routes of both trees of the index, with health and metrics."""

import logging
from collections.abc import Sequence

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse, RedirectResponse, Response
from starlette.routing import BaseRoute, Mount, Route, Router

from builder.config import Settings
from builder.errors import BuilderError
from builder.index.on_demand import OnDemand
from builder.index.serving import metrics
from builder.index.serving.checked_files import Downloads
from builder.index.serving.live_pages import LivePages
from builder.index.serving.login import RequireLogin
from builder.index.serving.promises import Promises
from builder.index.serving.served import Served
from builder.index.serving.simple_api import SimpleApi
from builder.index.serving.usage_counter import UsageCounter
from builder.index.serving.waits import Waits
from builder.index.tree import Tree
from builder.store import Store
from builder.upstream import PackageIndex


def application(
    settings: Settings,
    store: Store,
    index: PackageIndex,
    extra: Sequence[BaseRoute] = (),
    usage: UsageCounter | None = None,
    demand: OnDemand | None = None,
) -> Starlette:
    """Serve the public tree at the root, and the private one below /private/."""
    counter, waits = usage or UsageCounter(store), demand and Waits(demand)

    def routes(*, public: bool) -> list[BaseRoute]:
        tree = Tree(store, settings, public=public)
        promises = Promises(demand, waits, counter, public=public) if demand and waits else None
        served = Served(settings, store, index, tree, counter, demand, promises)
        return [
            Route("/health", lambda request: _health(store)),
            Route("/metrics", lambda request: _metrics(store, public)),
            *LivePages(served).routes(),
            *SimpleApi(served).routes(),
            *(promises.routes() if promises else ()),
            Mount("/", Downloads(tree, store, counter)),
        ]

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


def _health(store: Store) -> Response:
    try:
        paused, polled = store.state.get("paused"), store.state.get("last_poll")
    except BuilderError as error:
        return JSONResponse({"status": "error", "detail": error.message}, 503)
    status = "paused" if paused else "ok"
    return JSONResponse({"status": status, "detail": paused, "last_poll": polled})


def _metrics(store: Store, public: bool) -> Response:
    return PlainTextResponse(metrics.render(store, public=public), media_type=metrics.MEDIA_TYPE)


def _unavailable(request: Request, error: Exception) -> Response:
    """Tell the operator what is wrong, and the client only that something is."""
    if isinstance(error, BuilderError):
        logging.getLogger("builder").error("%s %s", error.message, error.remedy)
    return PlainTextResponse("This index cannot serve that at present; its log says why.", 503)


def _no_route(request: Request) -> Response:
    raise HTTPException(404)
