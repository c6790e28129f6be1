"""Gets what a lock names: from the cache, from where it came, or from an index's kept copies."""

import contextlib
import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from builder import files
from builder.errors import HashMismatch, NotFound, UpstreamError
from builder.model import Artifact, Cause, Crate, Deb, Lock, LockedDownload, LockedWheel, Target
from builder.sandbox.toolchains import rust
from builder.upstream import Cache, Debian, Http, PackageIndex, Sources
from builder.upstream.apt import DebGone
from builder.upstream.crate_registry import Registry


class MissingInput(NotFound):
    cause = Cause.MISSING_INPUT


class MissingDeb(MissingInput):
    """Neither the mirror, nor any index, nor the snapshot service has a .deb."""


@dataclass(frozen=True)
class ServedInputs:
    """The `inputs/` folder of an index, over HTTP."""

    url: str
    headers: Mapping[str, str] = field(default_factory=dict)


InputsFolder = Path | ServedInputs


@dataclass
class Inputs:
    """Fetches the inputs of one target's locks into the cache."""

    target: Target
    cache: Cache
    http: Http
    index: PackageIndex
    debian: Debian
    sources: Sources
    kept: Sequence[InputsFolder]
    trusted: bool = True  # the locks of a stranger's record are not
    _has_snapshot = True

    def deb(self, deb: Deb) -> Path:
        title = f"the Debian package {deb.name} {deb.version}"
        try:
            archive = self.debian.archive(self.target)
            return self._get(deb.sha256, title, lambda: archive.download(deb))
        except MissingDeb:
            if self._has_snapshot and not deb.repository:
                try:
                    return self.debian.from_snapshot(deb)
                except UpstreamError as error:
                    # A point release drops dozens of packages, so wait for an outage only once.
                    self._has_snapshot = isinstance(error, NotFound | HashMismatch)
            raise

    def artifact(self, artifact: Artifact) -> Path:
        def download() -> Path:
            if isinstance(artifact, LockedWheel) and artifact.lock:
                raise NotFound("it was built from source")
            return self.index.locate(artifact, or_default=artifact == self.target.pip)

        return self._get(artifact.sha256, artifact.filename, download)

    def checkout(self, packed: Artifact) -> Path:
        """Find the packed files of the user's own project, which only a cache holds."""
        if path := self.cache.find(packed.sha256) or self._from_indexes(packed.sha256):
            return path
        detail = f"The cache no longer has the files that {packed.name}'s tests need."
        raise MissingInput(detail, "Build its folder again.")

    def source(self, source: LockedDownload) -> Path:
        fetch = functools.partial(self.sources.fetch, source, trusted=self.trusted)
        return self._get(source.sha256, source.address, fetch)

    def cross_rust(self, lock: Lock) -> dict[str, Path]:
        """The mounts that give a container the lock's Rust for x86-64, if it has that."""
        if not lock.cross_rust:
            return {}
        return rust.mounts(lock.cross_rust, self.cache, self.deb)

    def crate(self, crate: Crate, registry: Callable[[], Registry]) -> Path:
        title = f"the crate {crate.name} {crate.version}"
        return self._get(crate.sha256, title, lambda: registry().download(crate))

    def to_keep(self, lock: Lock) -> dict[str, Callable[[], Path]]:
        """Map each input that nobody else promises to keep, by hash, to a way to get it."""
        own: list[Artifact] = [wheel for wheel in lock.all_wheels if wheel.private or wheel.lock]
        if lock.sdist.private:
            own.append(lock.sdist)
        debs = (*lock.debs, *lock.bundling_debs, *lock.cross_rust)
        return {
            **{deb.sha256: functools.partial(self.deb, deb) for deb in debs},
            **{one.sha256: functools.partial(self.artifact, one) for one in own},
            **{one.sha256: functools.partial(self.source, one) for one in lock.sources},
        }

    def _get(self, digest: str, title: str, download: Callable[[], Path]) -> Path:
        if path := self.cache.find(digest) or self._from_folders(digest):
            return path
        try:
            return download()
        except UpstreamError as error:
            if path := self._from_indexes(digest):
                return path
            if not isinstance(error, NotFound):
                raise
            missing = MissingDeb if isinstance(error, DebGone) else MissingInput
            raise missing(
                f"Cannot get {title} any more: {error.message}",
                "Give `--inputs` the inputs/ folder of the index that published the record.",
            ) from None

    def _from_folders(self, digest: str) -> Path | None:
        for place in self.kept:
            if isinstance(place, Path):
                with contextlib.suppress(OSError, HashMismatch):
                    return self.cache.add(files.by_hash(place, digest), digest)
        return None

    def _from_indexes(self, digest: str) -> Path | None:
        for place in self.kept:
            if isinstance(place, ServedInputs):
                with contextlib.suppress(UpstreamError):
                    url = f"{place.url}{digest[:2]}/{digest}"
                    return self.http.download(url, {"sha256": digest}, place.headers)
        return None
