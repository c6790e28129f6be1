"""Gets what a lock names: from the cache, from where it came, or from an index's kept copies."""

import contextlib
import functools
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from builder import files
from builder.errors import HashMismatch, MachineError, NotFound, UpstreamError
from builder.keys import key_of
from builder.model.causes import Cause
from builder.model.inputs import Artifact, Crate, Deb
from builder.model.lock import Layer, Lock, LockedDownload, LockedWheel
from builder.model.target import Target
from builder.pipeline.context import BuildContext
from builder.sandbox.engine import Run
from builder.sandbox.toolchains import rust
from builder.upstream.apt import DebGone
from builder.upstream.crates import Registry

# Makes cargo name its default registry, in the error that it gets for having no network.
_ASK_CARGO = "cargo init -q --vcs none x && cd x && echo 'a = \"1\"' >>Cargo.toml && cargo fetch"
_CARGO_PATH = f"{rust.MOUNT}/bin:/usr/bin:/bin"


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


class Inputs:
    """Fetches the inputs of one target's locks, and makes images of them."""

    def __init__(
        self,
        context: BuildContext,
        target: Target,
        kept: Sequence[InputsFolder] = (),
        *,
        trusted: bool = True,
    ) -> None:
        """`kept` lists more places to look than the data directory's own `inputs/`.

        The locks of a stranger's record are not `trusted`.
        """
        self._context, self._target, self._trusted = context, target, trusted
        self._kept = [context.settings.data_dir / "inputs", *kept]
        self._has_snapshot = True

    def image(self, layers: Sequence[Layer], progress: Callable[[str], None]) -> str:
        """Make the image of these layers if need be, and return its tag."""
        images = self._context.images
        return images.ensure(self._target, layers, self.deb, progress, trusted=self._trusted)

    def has_image(self, layers: Sequence[Layer]) -> bool:
        return self._context.images.exists(self._target, layers, trusted=self._trusted)

    def deb(self, deb: Deb) -> Path:
        debian, title = self._context.debian, f"the Debian package {deb.name} {deb.version}"
        try:
            return self._get(
                deb.sha256, title, lambda: debian.archive(self._target.suite).download(deb)
            )
        except MissingDeb:
            if self._has_snapshot:
                try:
                    return debian.from_snapshot(deb)
                except UpstreamError as error:
                    # A point release drops dozens of packages, so wait for an outage only once.
                    self._has_snapshot = isinstance(error, NotFound | HashMismatch)
            raise

    def artifact(self, artifact: Artifact) -> Path:
        def download() -> Path:
            if isinstance(artifact, LockedWheel) and artifact.lock:
                raise NotFound("it was built from source")
            return self._context.index.locate(artifact, or_default=artifact == self._target.pip)

        return self._get(artifact.sha256, artifact.filename, download)

    def source(self, source: LockedDownload) -> Path:
        fetch = functools.partial(self._context.sources.fetch, source, trusted=self._trusted)
        return self._get(source.sha256, source.address, fetch)

    def cross_rust(self, lock: Lock) -> dict[str, Path]:
        """The mounts that give a container the lock's Rust for x86-64, if it has that."""
        if not lock.cross_rust:
            return {}
        return rust.mounts(lock.cross_rust, self._context.cache, self.deb)

    def crates(self, lock: Lock, image: str) -> Path:
        """Make a folder of a lock's crates, each named by its hash. `image` is the lock's."""
        crates = lock.crates
        registry = functools.cache(lambda: self.registry(lock, image))

        def fetch(crate: Crate) -> Path:
            title = f"the crate {crate.name} {crate.version}"
            return self._get(crate.sha256, title, lambda: registry().download(crate))

        def make(root: Path) -> None:
            for crate in crates:
                files.link(fetch(crate), root / crate.sha256)

        return self._context.cache.tree(f"crates-{key_of([one.sha256 for one in crates])}", make)

    def registry(self, lock: Lock, image: str) -> Registry:
        """Open cargo's registry. `image` is the lock's."""
        return Registry(self._context.http, self._registry_url(lock, image))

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
        if path := self._context.cache.find(digest) or self._from_folders(digest):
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
        for place in self._kept:
            if isinstance(place, Path):
                with contextlib.suppress(OSError, HashMismatch):
                    return self._context.cache.add(files.by_hash(place, digest), digest)
        return None

    def _from_indexes(self, digest: str) -> Path | None:
        for place in self._kept:
            if isinstance(place, ServedInputs):
                with contextlib.suppress(UpstreamError):
                    url = f"{place.url}{digest[:2]}/{digest}"
                    return self._context.http.download(url, {"sha256": digest}, place.headers)
        return None

    def _registry_url(self, lock: Lock, image: str) -> str:
        if url := self._context.settings.crates_url:
            return self._context.http.public(url)
        output = bytearray()
        environment = {"HOME": "/tmp", "CARGO_NET_RETRY": "0", "PATH": _CARGO_PATH}
        run = Run(image, ["sh", "-c", _ASK_CARGO], self.cross_rust(lock), environment)
        self._context.engine.run(run, output.extend)
        if match := re.search(rb"resolve host: ([\w.-]+)", output):
            return f"https://{match[1].decode()}/"
        raise MachineError("cargo did not name its default registry.", "Set crates_url.")
