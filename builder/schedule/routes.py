"""The coordinator's routes for workers. They exist only when a token is set."""

import hashlib
import hmac
import re
import shutil
import threading
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TypeVar

from pydantic import ValidationError
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import FileResponse, Response
from starlette.routing import Route

from builder import __version__, files
from builder.errors import BuilderError, Refusal
from builder.model import Model, Needs, Outcome, Record, Verdict
from builder.pipeline.plan import BuiltWheel, artifact_of
from builder.schedule import protocol
from builder.schedule.coordinator import Coordinator
from builder.store.queue import Claim, key_of
from builder.text import size
from builder.upstream.client import matches
from builder.wheels.audit import audit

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


class WorkerRoutes:
    def __init__(self, coordinator: Coordinator) -> None:
        self.coordinator, self.settings = coordinator, coordinator.settings
        self.store, self.queue = coordinator.store, coordinator.queue
        self._settling: set[str] = set()
        self._guard = threading.Lock()

    def routes(self) -> list[Route]:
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
            for method, path, handler in (table if self.settings.token else [])
        ]

    def _guarded(self, handler: Handler) -> Handler:
        async def guarded(request: Request) -> Response:
            given = request.headers.get("Authorization", "").encode()
            if not hmac.compare_digest(given, f"Bearer {self.settings.token}".encode()):
                raise HTTPException(401, "The token is wrong.", {"WWW-Authenticate": "Bearer"})
            theirs = request.headers.get(protocol.VERSION_HEADER, __version__)[:40]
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

    def _claim(self, request: Request) -> Claim:
        lease = request.headers.get(protocol.LEASE_HEADER, "")
        claim = self.queue.leased(request.path_params["token"], lease)
        if claim is None:
            raise HTTPException(409, "That attempt is over, or is not yours.")
        return claim

    def _uploads(self, claim: Claim) -> Path:
        return self.store.root / "run" / "uploads" / claim.token

    async def heartbeat(self, request: Request) -> Response:
        beat = await _body(request, protocol.Heartbeat)
        targets = None if beat.leaving else beat.targets
        await run_in_threadpool(self.queue.heard_from, beat.name, targets, beat.leases)
        settings = self.settings
        return _json(
            protocol.Terms(
                **settings.model_dump(include={"strip", "build_twice", "repairs"}),
                upstream_url=settings.upstream_url and self.coordinator.workshop.upstream.url,
            )
        )

    async def private(self, request: Request) -> Response:
        name, upstream = request.path_params["name"], self.coordinator.workshop.upstream
        if not re.fullmatch(r"[a-z0-9-]{1,200}", name):
            raise HTTPException(404)
        if upstream.private_url:  # notes the name, if that index has it
            await run_in_threadpool(upstream.project, name)
        own = self.coordinator.private.memory.private_files(name)
        listed = tuple(artifact_of(file, file.hashes["sha256"]) for file in own or ())
        private = own is not None or matches(name, self.settings.private.names)
        return _json(protocol.PrivateName(private=private, files=listed))

    async def kept_input(self, request: Request) -> Response:
        digest = request.path_params["digest"]
        if re.fullmatch("[0-9a-f]{64}", digest):
            for path in (
                self.store.input_path(digest),
                self.coordinator.workshop.cache.path(digest),
            ):
                if path.exists():
                    return FileResponse(path)
        raise HTTPException(404)

    async def start(self, request: Request) -> Response:
        """A message may be delivered many times; only the first worker to ask gets the job."""
        worker, lease = (
            await _body(request, protocol.Start),
            request.headers.get(protocol.LEASE_HEADER),
        )
        if lease:
            await run_in_threadpool(
                self.queue.lease, request.path_params["token"], lease[:64], worker.name
            )
        job = self._claim(request).job
        recipe, limits = self.coordinator.workshop.recipes.for_job(job)
        self.coordinator.wake.set()
        return _json(job.replace(recipe=recipe, limits=limits))

    async def built(self, request: Request) -> Response:
        claim, names = self._claim(request), request.path_params

        def find() -> protocol.Found:
            release = claim.job.target, names["name"], names["version"]
            found = self.coordinator.built_for(claim).lookup(
                *release, request.query_params.get("sdist")
            )
            if isinstance(found, BuiltWheel):
                self.coordinator.workshop.cache.add(found.path)  # where kept_input finds it
                return protocol.Found(record=found.record)
            return protocol.Found(verdict=found)

        try:
            return _json(await run_in_threadpool(find))
        except ValueError:
            raise HTTPException(400, "That is not a version.") from None

    async def upload(self, request: Request) -> Response:
        claim, kind = self._claim(request), request.path_params["kind"]
        limits = self.coordinator.workshop.recipes.for_job(claim.job)[1]
        # Each attempt may build twice and run an import test.
        most_log = limits.log * (self.settings.repairs + 3) + (1 << 20)
        limit = {"wheel": limits.wheel, "log": most_log}.get(kind)
        if limit is None:
            raise HTTPException(404)
        digest, received = hashlib.sha256(), 0
        with files.replacing(self._uploads(claim) / kind) as file:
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
            uploads = self._uploads(claim)
            if isinstance(result, Needs):
                if any(job.target != claim.job.target for job in result.jobs):
                    raise HTTPException(422, "A job can need only releases for its own target.")
                result = Needs(
                    jobs=tuple(job.replace(recipe=None, limits=None) for job in result.jobs)
                )
            else:
                result = self._checked(claim, result, uploads / "wheel")
            if (uploads / "log").exists():
                path = self.store.root / claim.log
                files.make_dirs(path.parent)
                with (uploads / "log").open("rb") as part, path.open("ab") as whole:
                    shutil.copyfileobj(part, whole)
                path.chmod(0o644)
                (uploads / "log").unlink()
            self.coordinator.settle(claim, result, uploads / "wheel")
            files.remove(uploads)
        finally:
            self._settling.discard(claim.token)

    def _checked(self, claim: Claim, outcome: Outcome, wheel: Path) -> Outcome:
        job, record = claim.job, outcome.record
        if key_of(outcome.job) != key_of(job) or (outcome.verdict.status == "built") != bool(
            record
        ):
            raise HTTPException(422, f"That is not a result for {job}.")
        outcome = outcome.replace(job=job)
        if record is None:
            return outcome
        sdist = record.lock.sdist
        releases = {
            (record.target, record.name, record.version),
            (record.lock.target.name, sdist.name, sdist.version),
        }
        hashes = {record.sha256, record.untagged_sha256}
        if releases != {key_of(job)} or not wheel.exists() or hashes != {files.sha256(wheel)}:
            raise HTTPException(422, f"The record does not match {job} and the uploaded wheel.")
        try:
            self._audit(record, wheel)
        except Refusal as refusal:
            return outcome.replace(verdict=Verdict.of(refusal), record=None)
        return outcome

    def _audit(self, record: Record, wheel: Path) -> None:
        own = record.target in self.settings.target  # its image need not be on this machine
        target = record.lock.target if own else self.coordinator.workshop.target(record.target)
        filename = record.untagged_filename
        contents = audit(wheel, filename, record.name, record.version, target, may_be_empty=True)
        if contents.files != record.files:
            raise Refusal("wrong-wheel", f"The files in {filename} are not those of its record.")
