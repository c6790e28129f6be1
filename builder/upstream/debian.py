"""Debian's mirrors: the package lists and the Contents index of each suite, kept current."""

import json
import math
import threading
import time
from pathlib import Path
from urllib.parse import quote

from builder.config import Settings
from builder.errors import NotFound, UpstreamError
from builder.model import Deb, Target
from builder.upstream import mirrors
from builder.upstream.apt import Archive
from builder.upstream.cache import Cache
from builder.upstream.contents_index import ContentsIndex
from builder.upstream.http import Http

REFRESH_INTERVAL = 600  # seconds for which one process takes the lists to be current
NATIVE_ARCHES = ("amd64", "arm64", "i386")  # that native tools may come from


class Debian:
    """Debian's mirrors, from which each suite's archive is opened."""

    def __init__(self, settings: Settings, http: Http, cache: Cache) -> None:
        self._settings, self._http, self._cache = settings, http, cache
        self._refreshed: dict[str, tuple[float, str | None]] = {}
        self._guard = threading.Lock()

    def archive(self, target: Target, arch: str | None = None) -> Archive:
        """Open a target's release. `arch` names another architecture of it, for native tools."""
        arch = arch or target.architecture.debian
        return Archive(self._settings, self._http, self._cache, target, arch)

    def contents(self, target: Target) -> ContentsIndex:
        return ContentsIndex(self.archive(target), target.architecture, self._cache)

    def update(self, target: Target) -> bool:
        """Fetch a target's lists, and its native tools'. Returns whether any has changed."""
        native = (self.archive(target, arch) for arch in NATIVE_ARCHES)
        # Lists that were never needed are fetched when they are.
        archives = [*(one for one in native if one.lists_key()), self.archive(target)]
        changed = [archive.update() for archive in archives]
        return any(changed)

    def refresh(self, target: Target) -> str | None:
        """Follow a target's updates. If the saved lists have to do, say why."""
        archive = self.archive(target)
        with self._guard:
            asked, problem = self._refreshed.get(archive.name, (-math.inf, None))
            if time.monotonic() - asked > REFRESH_INTERVAL:
                problem = None
                try:
                    if archive.lists_key() and not archive.is_current():
                        self.update(target)
                except UpstreamError as error:
                    problem = f"Cannot look for updates of Debian {archive.suite}. {error.message}"
                self._refreshed[archive.name] = time.monotonic(), problem
            return problem

    def lacks_security_updates(self, target: Target) -> str | None:
        """Say that a target has no security updates, if that is so."""
        archive = self.archive(target)
        archive.update(only_if_missing=True)
        if archive.security_mirror:
            return None
        return f"Debian's mirror has no security updates for {archive.suite} on {archive.arch}"

    def from_snapshot(self, deb: Deb) -> Path:
        """Fetch a package that the mirrors have dropped from Debian's snapshot service."""
        service = mirrors.snapshot_service(self._settings)
        if service is None:
            raise NotFound("No snapshot service is known.", "Set debian_snapshot.")
        architecture = deb.path.removesuffix(".deb").rpartition("_")[2]
        url = f"{service}mr/binary/{deb.name}/{quote(deb.version, safe='')}/binfiles"
        try:  # it keeps each file by its SHA-1
            listed = json.loads(self._http.get(url, 1 << 20))["result"]
            sha1 = next(str(one["hash"]) for one in listed if one["architecture"] == architecture)
        except (ValueError, KeyError, TypeError):
            raise UpstreamError(f"The snapshot service gave no list for {deb.name}.") from None
        except StopIteration:
            raise NotFound(f"The snapshot service has no {deb.name} {deb.version}.") from None
        return self._http.download(f"{service}file/{quote(sha1, safe='')}", {"sha256": deb.sha256})
