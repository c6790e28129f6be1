"""Fetches the files and commits that builds would download."""

import fnmatch
import threading
from pathlib import Path

import httpx

from builder.config import Settings
from builder.errors import HashMismatch, NotFound, UpstreamError
from builder.keys import key_of
from builder.model import Download
from builder.model.download import DEBIAN
from builder.text import redact
from builder.upstream import git
from builder.upstream.cache import Cache
from builder.upstream.http import Http, LeftOrigin, Transient, netrc_login
from builder.upstream.mirrors import default_mirror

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

    def needs_login(self, source: Download) -> bool:
        """Whether a source is refused to those with no login, even if the cache has it."""
        if source.needs_no_login:
            return False
        key = key_of("login", source.address, source.sha256 or source.commit)
        known = self._cache.recall(key)
        try:
            needed = known != b"no" and not self._is_open(source)
        except Transient:  # a kept copy may do, and then that is all there is to go by
            return known == b"yes" or netrc_login(source.address) is not None
        self._cache.remember(key, b"yes" if needed else b"no")
        return needed

    def _is_open(self, source: Download) -> bool:
        if source.git:
            return git.is_open(source.git, self._settings, self._cache)
        try:  # with no hash, so that it is really fetched
            return self._anonymous.download(source.address, {}).name == source.sha256
        except Transient:
            raise
        except UpstreamError:
            return False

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
        key = key_of(url, commit, guarded)
        path = self._cache.find_by_key(key)
        if path is None:
            path = git.fetch_commit(url, commit, self._settings, self._cache, guarded=guarded)
            self._cache.remember(key, path.name.encode())
        if source.sha256 not in (None, path.name):
            raise HashMismatch(f"The commit {commit} has the hash {path.name}, not the lock's.")
        return path
