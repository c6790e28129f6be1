"""Serves the simple API of one tree: at each target's address, and at one for every board."""

import logging
import re
from collections.abc import Sequence

from packaging.utils import canonicalize_name
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import BaseRoute, Route

from builder.errors import BuilderError
from builder.index import simple
from builder.index.listing import Listing, latest_lacks_wheel
from builder.index.on_demand import public_files
from builder.index.serving.clients import Client, client_of
from builder.index.serving.responses import JSON, negotiate, page, reading_upstream
from builder.index.serving.served import Served
from builder.model import Target
from builder.store.usage import Event, Use
from builder.upstream import File


def project_name(request: Request) -> str:
    """Normalise the name in a path. Raises HTTPException for one that no project can have."""
    name = canonicalize_name(request.path_params["name"])
    if not re.fullmatch(r"[a-z0-9][a-z0-9-]{0,199}", name):
        raise HTTPException(404)
    return name


def upstreams_files(served: Served, name: str) -> list[File]:
    try:
        return public_files(name, served.store, served.index) if served.lists_upstream else []
    except BuilderError as error:
        # Half a page would make installers settle on the wrong version.
        logging.getLogger("builder").warning("%s", error.message)
        raise HTTPException(502, "Upstream cannot be read at present.") from None


class SimpleApi:
    def __init__(self, served: Served) -> None:
        self._served, self._tree = served, served.tree

    def routes(self) -> list[BaseRoute]:
        return [
            route
            for start in ("/simple/", "/{target}/simple/")
            for route in (
                Route(start, self.root),
                Route(start + "{name}/", reading_upstream(self.project)),
                Route(
                    start + "{name}",
                    lambda request: RedirectResponse(f"{project_name(request)}/", 301),
                ),
            )
        ]

    def root(self, request: Request) -> Response:
        kind, served = _kind(request), self._served
        if target := _named_target(request):
            body = served.read(target, "simple", "index.json" if kind == JSON else "index.html")
            return page(request, body, kind)
        wheels, public = served.store.wheels, self._tree.public
        chosen = served.targets_for(_client(request))
        names = sorted(
            {n for one in chosen for n in wheels.offered_projects(one.name, public=public)}
        )
        text = simple.root_json(names) if kind == JSON else simple.root_html(names)
        return page(request, text.encode(), kind, by_agent=True)

    def project(self, request: Request) -> Response:
        served, name, named = self._served, project_name(request), _named_target(request)
        if name != request.path_params["name"]:
            return RedirectResponse(f"../{name}/", 301)
        kind, client = _kind(request), _client(request)
        if named and served.lists_upstream and named not in served.settings.target_names:
            served.read(named, "simple", "index.json")  # a 404 unless it is a target
        fitting = served.targets_for(client, only=named)
        # First, since upstream's page may tell of a quarantine.
        listing = Listing(name, upstreams_files(served, name))
        for target in [named] if named else [one.name for one in fitting]:
            folder = "" if named else f"../../{target}/simple/{name}/"
            listing.add_wheels(self._tree.offered(name, target), folder)
        demand, promises = served.demand, served.promises
        if demand and promises and client and client.only_installs and promises.serves(request):
            top, public = "../../../" if named else "../../", self._tree.public
            for one in fitting:
                gaps = demand.gaps(name, listing.upstreams, one, public=public)
                listing.add_promises(gaps, one, top, public=public)
        if client:
            self._count(client, listing, fitting)
        by_agent = not named or demand is not None
        if not listing.entries:
            raise HTTPException(404, headers={"Vary": "User-Agent"} if by_agent else None)
        text = listing.as_json() if kind == JSON else listing.as_html()
        return page(request, text.encode(), kind, by_agent=by_agent)

    def _count(self, client: Client, listing: Listing, fitting: Sequence[Target]) -> None:
        served, name = self._served, listing.name
        target = fitting[0].name if fitting else ""
        served.usage.count(Event(Use.SYSTEM, str(client), target, served.is_private_target(target)))
        for one in fitting:
            served.usage.still_wanted(name, one.name)
        if not fitting:
            return
        wheels = [wheel for one in fitting for wheel in self._tree.offered(name, one.name)]
        if not served.lists_upstream and not wheels:  # for all we know, the name is a secret
            served.usage.count(Event(Use.LACK, name, target, True))
        elif latest_lacks_wheel(listing.upstreams, wheels, fitting[0]):
            served.usage.count(Event(Use.LACK, name, target, served.is_private_target(target)))


def _named_target(request: Request) -> str | None:
    target: str | None = request.path_params.get("target")
    if target is not None and not re.fullmatch(r"[a-z0-9][\w.-]{0,60}", target):
        raise HTTPException(404)
    return target


def _client(request: Request) -> Client | None:
    return client_of(request.headers.get("User-Agent", ""))


def _kind(request: Request) -> str:
    kind = negotiate(request.query_params.get("format") or request.headers.get("Accept", ""))
    if kind is None:
        raise HTTPException(406, f"Ask for {JSON} or text/html.")
    return kind
