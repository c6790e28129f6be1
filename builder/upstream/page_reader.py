"""Fetches a project's page from one place: an index, a flat list of links, or a local folder."""

import contextlib
import dataclasses
import json
import os
import threading
import time
from collections import OrderedDict
from collections.abc import Callable
from pathlib import Path, PurePosixPath
from urllib.parse import unquote, urlsplit

import httpx
from packaging.utils import canonicalize_name

from builder import files
from builder.errors import NotFound, UpstreamError
from builder.keys import key_of
from builder.text import redact
from builder.upstream import pages
from builder.upstream.cache import Cache
from builder.upstream.http import Http, LeftOrigin, Transient
from builder.upstream.pages import Project

ACCEPT = (
    "application/vnd.pypi.simple.v1+json, "
    "application/vnd.pypi.simple.v1+html;q=0.2, text/html;q=0.1"
)
MAX_PAGE = 64 << 20
_REMEMBER_SECONDS = 60
_REMEMBER_FILES = 20_000  # each takes about 1 kB


def local_path(url: str) -> Path | None:
    """The path of a `file:` address."""
    return Path(unquote(urlsplit(url).path)) if url.startswith("file:") else None


class PageReader:
    """Each page is read once a minute, unless a `fresh` one is asked for."""

    def __init__(self, http: Http, cache: Cache) -> None:
        self._http, self._cache = http, cache
        self._recent: OrderedDict[tuple[str, bool, bool], tuple[float, Project]] = OrderedDict()
        self._links: dict[str, tuple[float, list[str]]] = {}
        self._guard = threading.Lock()

    def from_index(
        self,
        index: str,
        name: str,
        *,
        private: bool = False,
        same_origin: bool = False,
        fresh: bool = False,
        optional: bool = False,
    ) -> Project:
        """Read a project's page. With `same_origin`, one that is on another server is not found."""
        url = f"{index}{name}/"
        if root := local_path(index):
            if not root.is_dir():
                raise UpstreamError(f"The index {root} is not a folder.", "Check the path.")
            return pages.of_links(name, _local_links(root / name, index=True))

        def fetch() -> Project:
            try:
                return self._fetch(url, name, private, same_origin, optional)
            except NotFound:
                pass
            except LeftOrigin as redirect:
                # GitLab sends unknown names on to the public index. A sign-in page is no answer.
                if canonicalize_name(PurePosixPath(redirect.destination.path).name) != name:
                    raise
            return Project(name, (), private=private)

        return self._remembered((url, private, same_origin), fresh, fetch)

    def from_links(self, place: str, name: str) -> Project:
        """Pick a project's files out of a folder or a page that has those of many."""
        with self._guard:
            seen, links = self._links.get(place, (0, None))
        if links is None or time.monotonic() - seen > _REMEMBER_SECONDS:
            links = self._read_links(place)
            with self._guard:
                self._links[place] = time.monotonic(), links
        return pages.of_links(name, links)

    def _read_links(self, place: str) -> list[str]:
        if urlsplit(place).path.lower().endswith((".whl", *pages.SDIST_SUFFIXES)):
            return [place]
        if path := local_path(place):
            if not path.exists():
                raise UpstreamError(f"There is no {path} to find links in.", "Check the path.")
            return _local_links(path, index=False)

        def read(reply: httpx.Response) -> list[str]:
            return pages.links_in(b"".join(self._http.chunks(reply, MAX_PAGE)), str(reply.url))

        try:
            links = self._http.request(place, read, {"Accept": "text/html"})
        except NotFound as error:  # unlike an index's, this does not mean "no such project"
            raise UpstreamError(error.message, error.remedy) from None
        if not any(urlsplit(one).path.endswith((".whl", *pages.SDIST_SUFFIXES)) for one in links):
            detail = f"{redact(place)} links to no package, and may be a sign-in page."
            raise UpstreamError(detail, "Check the address, and the login in it or in ~/.netrc.")
        return links

    def _remembered(
        self, key: tuple[str, bool, bool], fresh: bool, fetch: Callable[[], Project]
    ) -> Project:
        with self._guard:
            seen, project = self._recent.get(key, (0, None))
        if project and not fresh and time.monotonic() - seen < _REMEMBER_SECONDS:
            return project
        project = fetch()
        with self._guard:
            self._recent.pop(key, None)
            self._recent[key] = time.monotonic(), project
            total = sum(len(page.files) + 50 for _, page in self._recent.values())
            while total > _REMEMBER_FILES and len(self._recent) > 1:
                _, (_, oldest) = self._recent.popitem(last=False)
                total -= len(oldest.files) + 50
        return project

    def _fetch(
        self, url: str, name: str, private: bool, same_origin: bool, optional: bool
    ) -> Project:
        headers = {"Accept": ACCEPT}
        kept = None
        with contextlib.suppress(ValueError):
            head, _, body = (self._cache.recall(key_of(url)) or b"").partition(b"\n")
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
                head = json.dumps([etag, base, serial]).encode()
                self._cache.remember(key_of(url), head + b"\n" + body)
            return _with_serial(project, serial)

        return self._http.request(url, read, headers, same_origin=same_origin, optional=optional)


def _with_serial(project: Project, serial: int | None) -> Project:
    return dataclasses.replace(project, serial=project.serial or serial)


def _local_links(path: Path, *, index: bool) -> list[str]:
    """List a folder's files, or a page's links. The folder of an `index` may have such a page."""
    page = path / "index.html" if index else path
    if page.is_file():
        return pages.links_in(files.read_input(page, MAX_PAGE), page.as_uri())
    return [(path / name).as_uri() for name in sorted(os.listdir(path))] if path.is_dir() else []
