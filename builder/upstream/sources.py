"""Fetches the files and commits that builds would download."""

import contextlib
import fnmatch
import threading
from pathlib import Path

import httpx

from builder import files
from builder.config import Settings
from builder.errors import HashMismatch, NotFound
from builder.keys import key_of
from builder.model.download import DEBIAN, Download
from builder.text import redact
from builder.upstream import git
from builder.upstream.apt import default_mirror
from builder.upstream.cache import Cache
from builder.upstream.http import Http, LeftOrigin

MAX_REDIRECTS = 10


class Sources:
    def __init__(
        self, settings: Settings, http: Http, cache: Cache, stopping: threading.Event
    ) -> None:
        self._settings, self._http, self._cache = settings, http, cache
        self._anonymous = Http(settings, cache, stopping, anonymous=True)

    def allows(self, address: str) -> bool:
        """Whether `source_hosts` lets a stranger send us to this address."""
        try:
            url = httpx.URL(address)
        except httpx.InvalidURL:
            return False
        server, allowed = url.netloc.decode(), self._settings.source_hosts
        listed = any(fnmatch.fnmatchcase(server, pattern.lower()) for pattern in allowed)
        return listed and url.scheme in ("http", "https") and not url.userinfo

    def fetch(self, source: Download, *, trusted: bool = True) -> Path:
        """Put a source in the cache. It is `trusted` unless it comes from a stranger's record."""
        guarded = source.from_sdist or not trusted
        if source.git:
            return self._commit(source, guarded=guarded)
        url, hashes = source.address, {"sha256": source.sha256 or ""}
        if url.startswith(DEBIAN):
            mirror = self._settings.debian_mirror or default_mirror()
            return self._http.download(mirror + url.removeprefix(DEBIAN), hashes)
        return self._guarded_file(url, hashes) if guarded else self._http.download(url, hashes)

    def _require_allowed(self, address: str) -> None:
        if not self.allows(address):
            raise NotFound(f"source_hosts does not allow {redact(address)}.", "Add its host there.")

    def _guarded_file(self, url: str, hashes: dict[str, str]) -> Path:
        for _ in range(MAX_REDIRECTS):
            self._require_allowed(url)
            try:
                return self._anonymous.download(url, hashes, same_origin=True)
            except LeftOrigin as redirect:
                url = str(redirect.destination)
        raise NotFound(f"{redact(url)} redirects in a circle.")

    def _commit(self, source: Download, *, guarded: bool) -> Path:
        url, commit = source.address, source.commit or ""
        if guarded:
            self._require_allowed(url)
        note, path = self._cache.note(key_of(url, commit, guarded)), None
        with contextlib.suppress(OSError, ValueError):
            path = self._cache.find(note.read_text())
        if path is None:
            path = git.fetch_commit(url, commit, self._settings, self._cache, guarded=guarded)
            files.write(note, path.name)
        if source.sha256 not in (None, path.name):
            raise HashMismatch(f"The commit {commit} has the hash {path.name}, not the lock's.")
        return path
