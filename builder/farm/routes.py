"""The coordinator's routes for workers. They exist only when a token is set."""

import hashlib
import hmac
import re
import threading
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TypeVar

from pydantic import ValidationError
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import FileResponse, Response
from starlette.routing import Route

from builder import __version__, files
from builder.config import Settings
from builder.errors import BuilderError
from builder.farm import protocol
from builder.farm.worker_reports import BadReport, accept, uploads_of
from builder.jobs.coordinator import Coordinator
from builder.model import Model, Needs, Outcome, Release
from builder.pipeline.plan.recipes import Recipes
from builder.pipeline.plan.source import artifact_of
from builder.resolve.built_wheels import BuiltWheel
from builder.store import QueuedJob, Store
from builder.text import size
from builder.upstream import Cache, PackageIndex
from builder.upstream.package_index import matches

M = TypeVar("M", bound=Model)
Handler = Callable[[Request], Awaitable[Response]]
MAX_JSON = 64 << 20


def _json(model: Model) -> Response:
    return Response(model.model_dump_json(), media_type="application/json")


async def _body(request: Request, kind: type[M]) -> M:
    data = bytearray()
    async for chunk in request.stream():
        data += chunk
        if len(data) > MAX_JSON:
            raise HTTPException(413, f"The limit is {size(MAX_JSON)}.")
    try:
        return kind.model_validate_json(data)
    except ValidationError as error:
        where = ".".join(map(str, error.errors()[0]["loc"]))
        raise HTTPException(400, f"That is not a valid {kind.__name__} ({where}).") from None


@dataclass
class WorkerRoutes:
    settings: Settings
    store: Store
    coordinator: Coordinator
    recipes: Recipes
    index: PackageIndex
    cache: Cache

    def __post_init__(self) -> None:
        self._settling: set[str] = set()
        self._guard = threading.Lock()

    def routes(self) -> list[Route]:
        if not self.settings.token:
            return []
        attempt = "/attempts/{token}"
        table: list[tuple[str, str, Handler]] = [
            ("POST", "/heartbeat", self.heartbeat),
            ("GET", "/private/{name}", self.private),
            ("GET", "/inputs/{prefix}/{digest}", self.kept_input),
            ("POST", f"{attempt}/start", self.start),
            ("GET", f"{attempt}/built/{{name}}/{{version}}", self.built),
            ("PUT", f"{attempt}/files/{{kind}}", self.upload),
            ("POST", f"{attempt}/result", self.result),
        ]
        return [
            Route(f"/worker{path}", self._guarded(handler), methods=[method])
            for method, path, handler in table
        ]

    def _guarded(self, handler: Handler) -> Handler:
        async def guarded(request: Request) -> Response:
            given = request.headers.get("Authorization", "").encode()
            if not hmac.compare_digest(given, f"Bearer {self.settings.token}".encode()):
                raise HTTPException(401, "The token is wrong.", {"WWW-Authenticate": "Bearer"})
            theirs = request.headers.get(protocol.VERSION_HEADER, "unknown")[:40]
            if theirs != __version__:
                detail = f"This worker is builder {theirs}, and its coordinator is {__version__}."
                raise HTTPException(426, detail)
            try:
                return await handler(request)
            except ClientDisconnect:
                return Response(status_code=400)
            except (BuilderError, OSError) as error:
                raise HTTPException(503, str(error)) from None

        return guarded

    def _claim(self, request: Request) -> QueuedJob:
        lease = request.headers.get(protocol.LEASE_HEADER, "")
        claim = self.store.queue.leased(request.path_params["token"], lease)
        if claim is None:
            raise HTTPException(409, "That attempt is over, or is not yours.")
        return claim

    async def heartbeat(self, request: Request) -> Response:
        beat = await _body(request, protocol.Heartbeat)
        targets = None if beat.leaving else beat.targets
        await run_in_threadpool(self.store.workers.heard_from, beat.name, targets, beat.leases)
        settings = self.settings
        return _json(
            protocol.Terms(
                **settings.model_dump(include={"strip", "build_twice", "repairs"}),
                upstream_url=settings.upstream_url and self.index.url,
            )
        )

    async def private(self, request: Request) -> Response:
        name, index = request.path_params["name"], self.index
        if not re.fullmatch(r"[a-z0-9-]{1,200}", name):
            raise HTTPException(404)
        if index.private_url:  # notes the name, if that index has it
            await run_in_threadpool(index.project, name)
        own = self.store.projects.private_files(name)
        listed = tuple(artifact_of(file, file.hashes["sha256"]) for file in own or ())
        private = own is not None or matches(name, self.settings.private.names)
        return _json(protocol.PrivateName(private=private, files=listed))

    async def kept_input(self, request: Request) -> Response:
        digest = request.path_params["digest"]
        if re.fullmatch("[0-9a-f]{64}", digest):
            for path in (self.store.inputs.path(digest), self.cache.path(digest)):
                if await run_in_threadpool(files.is_intact, path, digest):
                    return FileResponse(path)
        raise HTTPException(404)

    async def start(self, request: Request) -> Response:
        """Lease a job to the first worker that asks; its message may be delivered many times."""
        worker = await _body(request, protocol.Start)
        if lease := request.headers.get(protocol.LEASE_HEADER):
            await run_in_threadpool(
                self.store.queue.lease, request.path_params["token"], lease[:64], worker.name
            )
        job = self._claim(request).job
        recipe, limits = self.recipes.for_job(job)
        self.coordinator.wake()
        tests = self.recipes.tests_for(job)
        return _json(job.replace(recipe=recipe, limits=limits, tests=tests))

    async def built(self, request: Request) -> Response:
        claim, names = self._claim(request), request.path_params

        def find() -> protocol.Found:
            release = Release(claim.job.target, names["name"], names["version"])
            found = self.coordinator.built_for(claim).lookup(
                release, request.query_params.get("sdist")
            )
            if isinstance(found, BuiltWheel):
                self.cache.add(found.path)  # where kept_input finds it
                return protocol.Found(record=found.record)
            return protocol.Found(verdict=found)

        try:
            return _json(await run_in_threadpool(find))
        except ValueError:
            raise HTTPException(400, "That is not a version.") from None

    async def upload(self, request: Request) -> Response:
        claim, kind = self._claim(request), request.path_params["kind"]
        limits = self.recipes.for_job(claim.job)[1]
        # Each attempt may build twice and run an import test.
        most_log = limits.log * (self.settings.repairs + 3) + (1 << 20)
        limit = {"wheel": limits.wheel, "log": most_log}.get(kind)
        if limit is None:
            raise HTTPException(404)
        digest, received = hashlib.sha256(), 0
        with files.replacing(uploads_of(self.store, claim) / kind) as file:
            async for chunk in request.stream():
                received += len(chunk)
                if received > limit:
                    raise HTTPException(413, f"The limit for a {kind} is {size(limit)}.")
                digest.update(chunk)
                file.write(chunk)
            if digest.hexdigest() != request.headers.get(protocol.HASH_HEADER):
                raise HTTPException(422, f"The {kind} does not have the hash that was stated.")
        return Response(status_code=204)

    async def result(self, request: Request) -> Response:
        self._claim(request)
        result = (await _body(request, protocol.Report)).result
        await run_in_threadpool(self._settle, request, result)
        return Response(status_code=204)

    def _settle(self, request: Request, result: Outcome | Needs) -> None:
        with self._guard:
            claim = self._claim(request)
            if claim.token in self._settling:
                raise HTTPException(503, "That result is being stored.")
            self._settling.add(claim.token)
        try:
            accept(claim, result, self.store, self.coordinator, self.recipes)
        except BadReport as error:
            raise HTTPException(422, str(error)) from None
        finally:
            self._settling.discard(claim.token)
