"""What `run`, `sweep` and `serve` share: turning their settings into an executor and a server."""

import argparse
import contextlib
import functools
import logging
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from builder.cli import console
from builder.config import Settings
from builder.errors import UsageError
from builder.index.html_pages import ON_DEMAND
from builder.index.on_demand import OnDemand
from builder.index.serving.usage_counter import UsageCounter
from builder.jobs.executor import Executor
from builder.jobs.moved_images import check_images
from builder.jobs.services import Services
from builder.schedule.watchlist import Watchlist
from builder.schedule.wiring import open_on_demand
from builder.store import Store
from builder.upstream import PackageIndex

DEFAULT_PORT = 8000
log = logging.getLogger("builder")


def watching_settings(arguments: argparse.Namespace) -> Settings:
    """Read the settings, and make sure that they give a watcher something to do."""
    settings = console.settings(arguments)
    private = bool(settings.private.folder or settings.private.index_url)
    # With workers, a coordinator has a use even if it only hands out requested builds.
    has_other_work = bool(settings.broker_url) or settings.on_demand.enabled
    watchlist = Watchlist(settings.watch, settings.same_as_upstream)
    watchlist.require_something(has_private=private or has_other_work)
    for origin in watchlist.passed_over:
        log.info("%s is a folder or a git revision, which only `builder build` builds", origin)
    if settings.broker_url and not settings.token:
        raise UsageError(
            "BUILDER_BROKER_URL is set, but BUILDER_TOKEN is not.",
            "Set the same long random token here and on every worker.",
        )
    return settings


def serving_index(
    services: Services, routes: Sequence[Any] = (), demand: OnDemand | None = None
) -> contextlib.AbstractContextManager[None]:
    """Bring the index up to date and serve it, with any further routes."""
    settings, site = services.settings, services.site
    site.set_address(settings.public_url)
    services.store.state.set(ON_DEMAND, demand is not None)
    site.refresh()
    site.refresh_overview()
    show_usage = functools.partial(site.refresh_overview, batched=True)
    return serving(settings, services.store, services.index, routes, demand, show_usage)


@contextlib.contextmanager
def serving(
    settings: Settings,
    store: Store,
    index: PackageIndex,
    routes: Sequence[Any] = (),
    demand: OnDemand | None = None,
    show_usage: Callable[[], bool] = lambda: True,
) -> Iterator[None]:
    """Serve the index, and say at which addresses."""
    from builder.index.serving import listener, server

    wanted, usage = settings.serve, UsageCounter(store)
    app = server.application(settings, store, index, routes, usage, demand)
    port = DEFAULT_PORT if wanted.port is None else wanted.port
    with usage.saving(show_usage), listener.serving(app, wanted.host, port) as address:
        log.info("serving %s", address)
        root = settings.public_url or address
        every, public = store.wheels.count_by_target(), store.wheels.count_by_target(public=True)
        log.info("for every board: %ssimple/%s", root, ", on demand" if demand else "")
        for target in () if demand else every or settings.targets:
            log.info("for pip: %s%s/simple/", root, target)
        if wanted.login and not wanted.trusted_network:
            log.info("with the login, private wheels too: %sprivate/", root)
        elif every != public and not wanted.trusted_network:
            log.info("private wheels are not served, since serve.login is not set")
        yield


@contextlib.contextmanager
def open_executor(
    services: Services, *, serve: bool, on_demand: bool = False
) -> Iterator[Executor]:
    """Yield the local or the remote executor. The latter needs the server, asked for or not."""
    settings, store, coordinator = services.settings, services.store, services.coordinator
    check_images(settings, services.targets, store, services.observer)
    executor: Executor
    routes = []
    if settings.broker_url:
        from builder.farm.remote_executor import RemoteExecutor
        from builder.farm.routes import WorkerRoutes

        executor = RemoteExecutor(settings, store, coordinator)
        recipes, index, cache = services.recipes, services.index, services.cache
        routes = WorkerRoutes(settings, store, coordinator, recipes, index, cache).routes()
    else:
        executor = services.new_executor()
        store.queue.recover(services.process.alive, remote_ok=False)
    with contextlib.ExitStack() as stack:
        if serve or routes or on_demand:
            demand = open_on_demand(services) if on_demand else None
            stack.enter_context(serving_index(services, routes, demand))
        yield executor
