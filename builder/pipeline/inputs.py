"""Gets what a lock names: from the cache, from where it came, or from an index's kept copies."""

import contextlib
import functools
import re
from collections.abc import Callable, Sequence
from pathlib import Path

from builder import files
from builder.errors import MachineError, NotFound, UpstreamError
from builder.model import Artifact, Crate, Deb, Lock, LockedWheel, Target
from builder.pipeline.workshop import Workshop
from builder.sandbox.engine import Run
from builder.upstream.crates import Registry

# Makes cargo name its default registry, in the error that it gets for having no network.
_ASK_CARGO = "cargo init -q --vcs none x && cd x && echo 'a = \"1\"' >>Cargo.toml && cargo fetch"


class MissingInput(NotFound):
    cause = "missing-input"


class Inputs:
    def __init__(self, workshop: Workshop, target: Target, kept: Sequence[Path | str] = ()) -> None:
        """`kept` lists `inputs/` directories, as paths or addresses."""
        self.workshop, self.target = workshop, target
        self.cache = workshop.cache
        self.kept = [workshop.settings.data_dir / "inputs", *kept]

    def deb(self, deb: Deb) -> Path:
        download = functools.partial(self.workshop.archive(self.target).download, deb)
        return self._get(deb.sha256, f"the Debian package {deb.name} {deb.version}", download)

    def artifact(self, artifact: Artifact) -> Path:
        def download() -> Path:
            if isinstance(artifact, LockedWheel) and artifact.lock:
                raise NotFound("it was built from source")
            return self.workshop.upstream.locate(artifact, or_default=artifact == self.target.pip)

        return self._get(artifact.sha256, artifact.filename, download)

    def crates(self, crates: Sequence[Crate], image: str) -> Path:
        """A directory of the crates, each named by its hash."""
        registry = functools.cache(lambda: Registry(self.cache, self._registry_url(image)))

        def make(root: Path) -> None:
            for crate in crates:
                path = self._get(
                    crate.sha256,
                    f"the crate {crate.name} {crate.version}",
                    functools.partial(lambda crate: registry().download(crate), crate),
                )
                files.link(path, root / crate.sha256)

        return self.cache.tree(f"crates-{files.key_of([one.sha256 for one in crates])}", make)

    def to_keep(self, lock: Lock) -> list[tuple[str, Callable[[], Path]]]:
        """The inputs that nobody else promises to keep, each with a way to get it."""
        own: list[Artifact] = [wheel for wheel in lock.wheels if wheel.private or wheel.lock]
        own += [lock.sdist] if lock.sdist.private else []
        return [
            *((deb.sha256, functools.partial(self.deb, deb)) for deb in lock.debs),
            *((one.sha256, functools.partial(self.artifact, one)) for one in own),
        ]

    def _get(self, digest: str, title: str, download: Callable[[], Path]) -> Path:
        if path := self.cache.find(digest):
            return path
        for place in self.kept:
            if isinstance(place, Path):
                with contextlib.suppress(OSError, UpstreamError):
                    return self.cache.add(files.by_hash(place, digest), digest)
        try:
            return download()
        except UpstreamError as error:
            for place in self.kept:
                if isinstance(place, str):
                    with contextlib.suppress(UpstreamError):
                        url = f"{place}{digest[:2]}/{digest}"
                        return self.cache.download(url, {"sha256": digest})
            if not isinstance(error, NotFound):
                raise
            raise MissingInput(
                f"Cannot get {title} any more: {error.message}",
                "Give `--inputs` the inputs/ folder of the index that published the record.",
            ) from None

    def _registry_url(self, image: str) -> str:
        if url := self.workshop.settings.crates_url:
            return self.cache.http.public(url)
        output = bytearray()
        environment = {"HOME": "/tmp", "CARGO_NET_RETRY": "0"}
        self.workshop.engine.run(
            Run(image, ["sh", "-c", _ASK_CARGO], {}, environment), output.extend
        )
        if match := re.search(rb"resolve host: ([\w.-]+)", output):
            return f"https://{match[1].decode()}/"
        raise MachineError("cargo did not name its default registry.", "Set crates_url.")
