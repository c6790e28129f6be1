"""A worker's side of the conversation with its coordinator."""

import secrets
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Literal

import httpx
import tenacity
from packaging.version import Version

from builder import __version__, files
from builder.errors import MachineError, UsageError
from builder.farm import protocol
from builder.model import Job, Model, Needs, Outcome, Record, Release, Verdict
from builder.pipeline.inputs import ServedInputs
from builder.resolve.built_wheels import BuiltWheel
from builder.text import one_line
from builder.upstream import File, Http, KnownProjects

PATIENCE = 3600  # seconds for which a finished build waits for its coordinator to return


class Lapsed(MachineError):
    """The attempt is over, or another worker has it."""


class Unreachable(MachineError):
    pass


class CoordinatorClient(KnownProjects):
    """Calls the coordinator's routes. It also stands in for the store's private names."""

    def __init__(self, http: Http, url: str, token: str) -> None:
        self._http = http
        self._url = http.public(url).rstrip("/") + "/worker/"
        self._headers = {"Authorization": f"Bearer {token}", protocol.VERSION_HEADER: __version__}

    @property
    def inputs(self) -> ServedInputs:
        return ServedInputs(f"{self._url}inputs/", self._headers)

    def call(
        self,
        method: str,
        path: str,
        body: Model | Path | None = None,
        headers: Mapping[str, str] | None = None,
        patience: float = PATIENCE,
    ) -> bytes:
        """Make a request, again and again for `patience` seconds while there is no answer."""

        def once() -> bytes:
            try:
                reply = self._http.send(
                    method,
                    self._url + path,
                    _content(body),
                    {**self._headers, **(headers or {})},
                    timeout=600 if patience else 20,
                )
            except httpx.HTTPError as error:
                raise Unreachable(f"Cannot reach the coordinator at {self._url}: {error}") from None
            _check(reply)
            return reply.content

        return tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(Unreachable),
            stop=tenacity.stop_after_delay(patience),
            wait=tenacity.wait_exponential(0.25, max=5),
            sleep=self._http.sleep,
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
        """Download one of the coordinator's files into the cache."""
        url = f"{self._url}inputs/{digest[:2]}/{digest}"
        return self._http.download(url, {"sha256": digest}, self._headers)


def _content(body: Model | Path | None) -> str | Iterator[bytes] | None:
    if isinstance(body, Path):
        return files.chunks(body)
    return body.model_dump_json() if body else None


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


class Lease:
    """A worker's hold on one job, from taking it to reporting it. It answers `Built` too."""

    def __init__(self, client: CoordinatorClient, token: str) -> None:
        self._client, self._path = client, f"attempts/{token}/"
        self.id = secrets.token_hex(16)

    def _call(self, method: str, path: str, body: Model | Path | None = None) -> bytes:
        headers = {protocol.LEASE_HEADER: self.id}
        if isinstance(body, Path):
            headers[protocol.HASH_HEADER] = files.sha256(body)
        return self._client.call(method, self._path + path, body, headers)

    def start(self, worker: str) -> Job:
        return Job.model_validate_json(self._call("POST", "start", protocol.Start(name=worker)))

    def lookup(self, release: Release, sdist_sha256: str | None) -> BuiltWheel | Verdict | None:
        query = f"?sdist={sdist_sha256}" if sdist_sha256 else ""
        data = self._call("GET", f"built/{release.name}/{release.version}{query}")
        found = protocol.Found.model_validate_json(data)
        if found.record:
            return BuiltWheel(found.record, self._client.fetch(found.record.untagged_sha256))
        return found.verdict

    def awaiting_tests(self, release: Release) -> Record | None:
        return None  # such a wheel is on the worker that made it

    def upload(self, kind: Literal["log", "wheel"], path: Path) -> None:
        self._call("PUT", f"files/{kind}", path)

    def report(self, result: Outcome | Needs) -> None:
        self._call("POST", "result", protocol.Report(result=result))
