"""A worker's side of the conversation with its coordinator."""

import logging
import secrets
from collections.abc import Callable
from pathlib import Path
from typing import Any

import httpx
import tenacity
from packaging.version import Version

from builder import __version__, files
from builder.errors import Interrupted, MachineError, UsageError
from builder.model import Job, Model, Needs, Outcome, Verdict
from builder.pipeline.plan import BuiltWheel
from builder.schedule import protocol
from builder.text import one_line
from builder.upstream.cache import Cache
from builder.upstream.pages import File

PATIENCE = 3600  # seconds for which a finished build waits for its coordinator to return
log = logging.getLogger("builder")


class Lapsed(MachineError):
    """The attempt is over, or another worker has it."""


class Unreachable(MachineError):
    pass


class Link:
    def __init__(self, cache: Cache, url: str, token: str, name: str) -> None:
        self.cache, self.http, self.name = cache, cache.http, name
        self.url = self.http.public(url).rstrip("/") + "/worker/"
        self.headers = {"Authorization": f"Bearer {token}", protocol.VERSION_HEADER: __version__}
        self.http.headers_for[self.url] = self.headers

    def call(
        self,
        method: str,
        path: str,
        body: Callable[[], Any] | Model | None = None,
        headers: dict[str, str] | None = None,
        patience: float = PATIENCE,
    ) -> bytes:
        def once() -> bytes:
            content = body.model_dump_json() if isinstance(body, Model) else body and body()
            try:
                reply = self.http.client.request(
                    method,
                    self.url + path,
                    content=content,
                    headers=self.headers | (headers or {}),
                    timeout=httpx.Timeout(600 if patience else 20, connect=10),
                )
            except httpx.HTTPError as error:
                raise Unreachable(f"Cannot reach the coordinator at {self.url}: {error}") from None
            _check(reply)
            return reply.content

        def sleep(seconds: float) -> None:
            if self.http.stopping.wait(seconds):
                raise Interrupted

        return tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(Unreachable),
            stop=tenacity.stop_after_delay(patience),
            wait=tenacity.wait_exponential(0.25, max=5),
            sleep=sleep,
            reraise=True,
        )(once)

    def heartbeat(self, beat: protocol.Heartbeat) -> protocol.Terms:
        return protocol.Terms.model_validate_json(self.call("POST", "heartbeat", beat, patience=0))

    def private_files(self, name: str) -> list[File] | None:
        answer = protocol.PrivateName.model_validate_json(self.call("GET", f"private/{name}"))
        found = []
        for one in answer.files:
            self.fetch(one.sha256)
            hashes = {"sha256": one.sha256}
            found.append(File(name, Version(one.version), one.filename, "", hashes, private=True))
        return found if answer.private else None

    def fetch(self, digest: str) -> Path:
        return self.cache.download(f"{self.url}inputs/{digest[:2]}/{digest}", {"sha256": digest})


def _check(reply: httpx.Response) -> None:
    status, said = reply.status_code, one_line(reply.text) if reply.is_error else ""
    if status == 401:
        raise UsageError("The coordinator refused the token.", "Set BUILDER_TOKEN as it is there.")
    if status == 426:
        raise UsageError(said, "Install the same version of builder on both.")
    if status in (404, 405):
        raise UsageError(
            "That address has no routes for workers.",
            "Point --coordinator at a `builder run` that has BUILDER_BROKER_URL and BUILDER_TOKEN.",
        )
    if status == 409:
        raise Lapsed(said)
    if status >= 500:
        raise Unreachable(f"The coordinator answered {status}: {said}")
    if status >= 400:
        raise MachineError(f"The coordinator refused it ({status}): {said}")


class Attempt:
    """One job, from taking it to reporting it. Also the pipeline's view of what is built."""

    def __init__(self, link: Link, token: str) -> None:
        self.link, self.path = link, f"attempts/{token}/"
        self.lease = secrets.token_hex(16)
        self.headers = {protocol.LEASE_HEADER: self.lease}

    def start(self) -> Job:
        body = protocol.Start(name=self.link.name)
        return Job.model_validate_json(
            self.link.call("POST", self.path + "start", body, self.headers)
        )

    def lookup(
        self, target: str, name: str, version: str, sdist_sha256: str | None
    ) -> BuiltWheel | Verdict | None:
        query = f"?sdist={sdist_sha256}" if sdist_sha256 else ""
        data = self.link.call(
            "GET", f"{self.path}built/{name}/{version}{query}", None, self.headers
        )
        found = protocol.Found.model_validate_json(data)
        if found.record:
            return BuiltWheel(found.record, self.link.fetch(found.record.untagged_sha256))
        return found.verdict

    def upload(self, kind: str, path: Path) -> None:
        def chunks() -> Any:
            with path.open("rb") as file:
                yield from iter(lambda: file.read(1 << 20), b"")

        headers = self.headers | {protocol.HASH_HEADER: files.sha256(path)}
        self.link.call("PUT", f"{self.path}files/{kind}", chunks, headers)

    def report(self, result: Outcome | Needs) -> None:
        self.link.call("POST", self.path + "result", protocol.Report(result=result), self.headers)
