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
from collections.abc import Callable
from pathlib import Path

import httpx

from builder import files
from builder.config import Settings
from builder.errors import NotFound
from builder.model import Artifact
from builder.text import redact
from builder.upstream import pages
from builder.upstream.cache import Cache
from builder.upstream.http import Http, Transient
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


def matches(name: str, patterns: tuple[str, ...] | list[str]) -> bool:
    """Whether a normalised name fits any of the globs, however they are spelled."""
    return any(
        fnmatch.fnmatchcase(name, re.sub(r"[-_.]+", "-", pattern.strip().lower()))
        for pattern in patterns
    )


class Upstream:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.http = Http(settings)
        self.cache = Cache(settings.cache_dir, self.http)
        private = settings.private.index_url
        self.private_url = self.http.public(private) if private else None
        # Sdists named on the command line. They hide upstream's files of the same version.
        self.local: dict[str, list[File]] = {}
        # A private name's own files, or None for any other name. The store supplies it.
        self.private_files: Callable[[str], list[File] | None] = lambda name: None
        self.found_private: Callable[[str], None] = lambda name: None
        self._recent: OrderedDict[str, tuple[float, Project]] = OrderedDict()
        self._guard = threading.Lock()

    @functools.cached_property
    def url(self) -> str:
        return self.http.public(self.settings.upstream_url or default_index())

    def project(self, name: str, *, fresh: bool = False) -> Project:
        """A project that does not exist has no files."""
        own = self.private_files(name)
        local = self.local.get(name, [])
        private = own is not None or matches(name, self.settings.private.names)
        found = None
        if self.private_url:
            # If the private index is down this raises: the name might be one of its own.
            found = self._page(self.private_url, name, fresh, private=True)
            if found.files and own is None:
                self.found_private(name)
        if not (found and found.files):
            public = not (private or local)
            found = self._page(self.url, name, fresh) if public else Project(name, (), None, True)
        extra = {file.version: file for file in [*(own or []), *local]}
        if not extra:
            return found
        others = (file for file in found.files if file.version not in extra)
        return dataclasses.replace(found, files=(*others, *extra.values()))

    def _page(self, index: str, name: str, fresh: bool, *, private: bool = False) -> Project:
        url = f"{index}{name}/"
        with self._guard:
            seen, project = self._recent.get(url, (0, None))
        if project and not fresh and time.monotonic() - seen < _REMEMBER_SECONDS:
            return project
        try:
            project = self._fetch_page(url, name, private)
        except NotFound:
            project = Project(name, (), None, private)
        with self._guard:
            self._recent.pop(url, None)
            self._recent[url] = time.monotonic(), project
            total = sum(len(page.files) + 50 for _, page in self._recent.values())
            while total > _REMEMBER_FILES and len(self._recent) > 1:
                total -= len(self._recent.popitem(last=False)[1][1].files) + 50
        return project

    def _fetch_page(self, url: str, name: str, private: bool) -> Project:
        saved = self.cache.root / "pages" / files.key_of(url)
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
            body, base = b"".join(self.http.chunks(reply, MAX_PAGE)), str(reply.url)
            serial = pages.serial_of(reply.headers.get("X-PyPI-Last-Serial"))
            try:
                project = pages.parse(name, body, base, private=private)
            except ValueError as error:
                raise Transient(f"{redact(url)} is not a project page: {error}.") from None
            if etag := reply.headers.get("ETag"):
                files.write(saved, json.dumps([etag, base, serial]).encode() + b"\n" + body)
            return _with_serial(project, serial)

        return self.http.request(url, read, headers)

    def download(self, file: File) -> Path:
        """The file in the cache, where its name is its SHA-256."""
        if not file.url:
            if path := self.cache.find(file.hashes["sha256"]):
                return path
            raise NotFound(f"The local file {file.filename} is gone.", "Supply it again.")
        return self.cache.download(file.url, file.hashes)

    def locate(self, artifact: Artifact, *, or_default: bool = False) -> Path:
        """Fetch a locked file. `or_default` allows PyPI when upstream is a partial index."""
        if path := self.cache.find(artifact.sha256):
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
                return self.cache.download(file.url, {"sha256": artifact.sha256})
        raise NotFound(f"Upstream does not list {artifact.filename}.", "Use an index that has it.")


def _with_serial(project: Project, serial: int | None) -> Project:
    return dataclasses.replace(project, serial=project.serial or serial)
