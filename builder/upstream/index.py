"""Finds a project's files: local ones, then the private index, then the public one."""

import contextlib
import dataclasses
import fnmatch
import functools
import json
import re
import threading
import time
from collections import OrderedDict
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path, PurePosixPath

import httpx
from packaging.utils import canonicalize_name

from builder import files
from builder.config import Settings
from builder.errors import NotFound
from builder.keys import key_of
from builder.model.inputs import Artifact
from builder.text import redact
from builder.upstream import pages
from builder.upstream.cache import Cache
from builder.upstream.http import Http, LeftOrigin, Transient
from builder.upstream.pages import File, Project

ACCEPT = (
    "application/vnd.pypi.simple.v1+json, "
    "application/vnd.pypi.simple.v1+html;q=0.2, text/html;q=0.1"
)
MAX_PAGE = 64 << 20
_REMEMBER_SECONDS = 60
_REMEMBER_FILES = 40_000  # bounds memory, since one page can list thousands


def default_index() -> str:
    from pypi_simple import PYPI_SIMPLE_ENDPOINT

    return PYPI_SIMPLE_ENDPOINT


def matches(name: str, patterns: Iterable[str]) -> bool:
    """Whether a normalised name fits any of the globs, however they are spelled."""
    return any(
        fnmatch.fnmatchcase(name, re.sub(r"[-_.]+", "-", pattern.strip().lower()))
        for pattern in patterns
    )


class KnownProjects:
    """What is remembered about projects between runs. This base class remembers nothing."""

    def private_files(self, name: str) -> list[File] | None:
        """The files that we hold of a private name, or None for any other name."""
        return None

    def mark_private(self, name: str) -> None:
        """Note that the private index has this name."""

    def note_status(self, project: Project) -> None:
        """Note whether a page that was just read has its project in quarantine."""


class PackageIndex:
    """The package indexes, seen as one."""

    def __init__(
        self,
        settings: Settings,
        http: Http,
        cache: Cache,
        known: KnownProjects,
        local: Sequence[File] = (),
    ) -> None:
        """`local` holds the sdists named on the command line, which hide upstream's."""
        self._settings, self._http, self._cache, self._known = settings, http, cache, known
        self.local = tuple(local)
        private = settings.private.index_url
        self.private_url = http.public(private) if private else None
        self._recent: OrderedDict[str, tuple[float, Project]] = OrderedDict()
        self._digests: dict[str, str] = {}  # by address, where the index gives none
        self._guard = threading.Lock()

    @functools.cached_property
    def url(self) -> str:
        """The address of the public index, without any login."""
        return self._http.public(self._settings.upstream_url or default_index())

    def project(self, name: str, *, fresh: bool = False, optional: bool = False) -> Project:
        """List a project's files. One that does not exist has none.

        `optional` gives up quickly, for a caller that can do without the answer.
        """
        own = self._known.private_files(name)
        local = [file for file in self.local if file.name == name]
        private = own is not None or matches(name, self._settings.private.names)
        found = Project(name, (), private=True)
        if self.private_url:
            # If the private index is down this raises: the name might be one of its own.
            found = self._page(self.private_url, name, fresh, private=True, optional=optional)
            if (found.files or found.quarantined) and own is None:
                self._known.mark_private(name)
        if not (found.files or found.quarantined or private or local):
            found = self._page(self.url, name, fresh, optional=optional)
        if found.files or found.quarantined:
            self._known.note_status(found)
        if not (own or local):
            return found
        ours = {file.version: file for file in [*(own or []), *local]}
        others = (file for file in found.files if file.version not in ours)
        return dataclasses.replace(found, files=(*others, *ours.values()))

    def add_local(self, file: File) -> None:
        """Add an sdist that was made from one of the user's projects."""
        self.local += (file,)

    def has_own_files(self, name: str) -> bool:
        """Whether a local sdist or the private folder supplies this name."""
        local = any(file.name == name for file in self.local)
        return local or bool(self._known.private_files(name))

    def download(self, file: File) -> Path:
        """Fetch a file into the cache, where its name is its SHA-256."""
        if file.url:
            return self._http.download(file.url, file.hashes)
        if path := self._cache.find(file.hashes["sha256"]):
            return path
        raise NotFound(f"The local file {file.filename} is gone.", "Supply it again.")

    def identified(self, file: File) -> File:
        """Return a file with its SHA-256, downloading it if the index does not give that."""
        if "sha256" in file.hashes:
            return file
        if file.url not in self._digests:
            self._digests[file.url] = self.download(file).name
        return dataclasses.replace(file, hashes=file.hashes | {"sha256": self._digests[file.url]})

    def has_hash(self, file: File, allowed: Collection[str]) -> bool:
        """Whether a file has one of some hashes, which are written like `sha256:...`."""
        if any(f"{name}:{digest}" in allowed for name, digest in file.hashes.items()):
            return True
        unlisted = {text.partition(":")[0] for text in allowed} - file.hashes.keys()
        return bool(unlisted) and files.has_hash(self.download(file), allowed)

    def core_metadata(self, file: File) -> bytes | None:
        """Fetch a wheel's metadata by itself (PEP 658), if the index offers that."""
        if file.metadata is not None:
            with contextlib.suppress(NotFound):
                return self._http.download(file.url + ".metadata", file.metadata).read_bytes()
        return None

    def locate(self, artifact: Artifact, *, or_default: bool = False) -> Path:
        """Fetch a locked file. `or_default` allows PyPI when upstream is a partial index."""
        if path := self._cache.find(artifact.sha256):
            return path
        listed: tuple[File, ...] = ()
        if not artifact.private:
            listed = self.project(artifact.name).files
        elif self.private_url:
            listed = self._page(self.private_url, artifact.name, False, private=True).files
        if or_default and all(file.filename != artifact.filename for file in listed):
            listed = self._page(default_index(), artifact.name, False).files
        for file in listed:
            if file.filename == artifact.filename and file.url:
                return self._http.download(file.url, {"sha256": artifact.sha256})
        raise NotFound(f"Upstream does not list {artifact.filename}.", "Use an index that has it.")

    def _page(
        self, index: str, name: str, fresh: bool, *, private: bool = False, optional: bool = False
    ) -> Project:
        """Read a project page, or the copy from the last minute unless `fresh`."""
        url = f"{index}{name}/"
        with self._guard:
            seen, project = self._recent.get(url, (0, None))
        if project and not fresh and time.monotonic() - seen < _REMEMBER_SECONDS:
            return project
        try:
            project = self._fetch_page(url, name, private, optional)
        except NotFound:
            project = Project(name, (), private=private)
        except LeftOrigin as redirect:
            # GitLab sends unknown names on to the public index. A sign-in page is no such answer.
            if canonicalize_name(PurePosixPath(redirect.destination.path).name) != name:
                raise
            project = Project(name, (), private=private)
        with self._guard:
            self._recent.pop(url, None)
            self._recent[url] = time.monotonic(), project
            total = sum(len(page.files) + 50 for _, page in self._recent.values())
            while total > _REMEMBER_FILES and len(self._recent) > 1:
                _, (_, oldest) = self._recent.popitem(last=False)
                total -= len(oldest.files) + 50
        return project

    def _fetch_page(self, url: str, name: str, private: bool, optional: bool) -> Project:
        saved = self._cache.note(key_of(url))
        headers = {"Accept": ACCEPT}
        kept = None
        with contextlib.suppress(OSError, ValueError):
            head, _, body = saved.read_bytes().partition(b"\n")
            etag, base, serial = json.loads(head)
            kept = _with_serial(pages.parse(name, body, base, private=private), serial)
            headers["If-None-Match"] = etag

        def read(reply: httpx.Response) -> Project:
            if reply.status_code == 304 and kept:
                return kept
            body, base = b"".join(self._http.chunks(reply, MAX_PAGE)), str(reply.url)
            serial = pages.serial_of(reply.headers.get("X-PyPI-Last-Serial"))
            try:
                project = pages.parse(name, body, base, private=private)
            except ValueError as error:
                raise Transient(f"{redact(url)} is not a project page: {error}.") from None
            if etag := reply.headers.get("ETag"):
                files.write(saved, json.dumps([etag, base, serial]).encode() + b"\n" + body)
            return _with_serial(project, serial)

        return self._http.request(url, read, headers, same_origin=private, optional=optional)


def _with_serial(project: Project, serial: int | None) -> Project:
    return dataclasses.replace(project, serial=project.serial or serial)
