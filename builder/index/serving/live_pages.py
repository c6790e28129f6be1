"""The pages that no static copy could have: upstream's releases, the queue, and a running log."""

import contextlib
import os

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, RedirectResponse, Response
from starlette.routing import BaseRoute, Route

from builder.index.html_pages import LOG_SHOWN, Offer
from builder.index.listing import promise_path
from builder.index.on_demand import sdists_without_wheels
from builder.index.serving.responses import page, reading_upstream
from builder.index.serving.served import Served
from builder.index.serving.simple_api import project_name, upstreams_files
from builder.model import Release, shipped_targets
from builder.resolve import releases
from builder.store import Build, QueuedJob
from builder.store.builds import has_private_mark
from builder.upstream import File

_FRESH = {"Cache-Control": "no-store"}


class LivePages:
    def __init__(self, served: Served) -> None:
        self._served, self._store = served, served.store
        self._public, self._pages = served.tree.public, served.tree.pages

    def routes(self) -> list[BaseRoute]:
        return [
            Route("/project/{name}/json", self.project_json),
            Route("/project/{name}/json/", self.project_json),
            Route("/project/{name}/", reading_upstream(self.project)),
            Route("/project/{name}", reading_upstream(self.project)),
            Route("/queue.html", self.queue),
            Route("/{target}/running/{name}/{version}", self.running),
            Route("/builds/{id:int}/{cause}", self.failure),
            Route("/builds/{id:int}/{cause}/{filename}", reading_upstream(self.sdist)),
        ]

    def project_json(self, request: Request) -> Response:
        body = self._served.read("project", project_name(request), "json", "index.json")
        return page(request, body, "application/json")

    def project(self, request: Request) -> Response:
        """Show a project by any spelling, with upstream's releases if those are listed."""
        served, has_slash = self._served, request.url.path.endswith("/")
        if request.path_params["name"] == "index.html":
            return RedirectResponse("./", 301)
        name = project_name(request)
        if name != request.path_params["name"] or not has_slash:
            return RedirectResponse(f"{'../' * has_slash}{name}/", 301)
        files: list[File] = []
        with contextlib.suppress(HTTPException):  # in an outage, what we have is still worth a look
            files = upstreams_files(served, name)
        wheels = self._store.wheels.of_project(name, public=self._public)
        builds = self._store.builds.latest_of_project(name, public=self._public)
        if not (files or builds):
            return HTMLResponse(self._pages.no_project(), 404)
        text = self._pages.project(name, wheels, builds, self._offers(request, name, files))
        return page(request, text.encode(), "text/html")

    def _offers(
        self, request: Request, name: str, files: list[File]
    ) -> dict[tuple[str, str], Offer]:
        """Say of each of upstream's releases, for each target, how a wheel is to be had."""
        served, offers = self._served, {}
        demand = served.demand if served.promises and served.promises.serves(request) else None
        known = shipped_targets() | (demand.targets if demand else {})
        for target in (known[one] for one in served.settings.served_targets if one in known):
            if self._public and served.is_private_target(target.name):
                continue
            for file in files:
                if not file.is_sdist and releases.usable(file, target):
                    offers[str(file.version), target.name] = Offer("upstream")
            for file in sdists_without_wheels(files, target):
                offers[str(file.version), target.name] = Offer("not built")
            gaps = demand and demand.gaps(name, files, target, public=self._public)
            for file in gaps.buildable if gaps else ():
                offers[str(file.version), target.name] = Offer("ask", promise_path(file, target))
            for version in self._store.queue.versions(name, target.name):
                if self._visible_job(Release(target.name, name, version)):
                    offers[version, target.name] = Offer("queued")
        return offers

    def queue(self, request: Request) -> Response:
        return HTMLResponse(self._pages.queue(), headers=_FRESH)

    def running(self, request: Request) -> Response:
        """Show a job's log as it grows, and then lead on to its build."""
        name, path = project_name(request), request.path_params
        release = Release(path["target"], name, path["version"])
        if queued := self._store.queue.find(release):
            text = self._end_of_log(queued)  # before the look for its mark, which comes first in it
            if self._visible_job(release):
                return HTMLResponse(self._pages.running(queued, text), headers=_FRESH)
        build = self._store.builds.latest(release)
        if build is None or (build.private and self._public):
            raise HTTPException(404)
        return RedirectResponse(f"../../../builds/{build.id}.html", 303, _FRESH)

    def _visible_job(self, release: Release) -> bool:
        queued = self._store.queue.find(release)
        if queued is None or not self._public:
            return queued is not None
        return not (queued.private or has_private_mark(self._store.root / queued.log))

    def _end_of_log(self, queued: QueuedJob) -> str:
        with (
            contextlib.suppress(FileNotFoundError),
            (self._store.root / queued.log).open("rb") as file,
        ):
            file.seek(max(file.seek(0, os.SEEK_END) - LOG_SHOWN // 4, 0))
            return file.read(LOG_SHOWN).decode(errors="replace")
        return ""

    def failure(self, request: Request) -> Response:
        """Fail an installer's download. A person who opens the address sees the build's page."""
        build = self._failed_build(request)
        if "text/html" in request.headers.get("Accept", ""):
            return RedirectResponse(f"../{build.id}.html", 303)
        lines = [
            f"{build.name} {build.version} could not be built for {build.target}.",
            build.detail,
        ]
        return PlainTextResponse("\n".join(filter(None, lines)), 424, _FRESH)

    def sdist(self, request: Request) -> Response:
        build = self._failed_build(request)
        for file in upstreams_files(self._served, build.name):
            if file.is_sdist and file.filename == request.path_params["filename"]:
                return RedirectResponse(file.url, 307)
        raise HTTPException(404)

    def _failed_build(self, request: Request) -> Build:
        number = request.path_params["id"]
        build = self._store.builds.get(number) if number < 1 << 63 else None
        if build is None or not build.cause or (build.private and self._public):
            raise HTTPException(404)
        return build
