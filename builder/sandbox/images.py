"""Images. Each is a chain of layers, and is named by the .debs in them."""

import contextlib
import re
import shutil
import socket
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from builder import files
from builder.config import cores
from builder.errors import DockerError, Interrupted, MachineError
from builder.keys import key_of
from builder.model.inputs import Deb
from builder.model.lock import Layer
from builder.model.recipe import Limits
from builder.model.target import ARCH, IMAGES, Target
from builder.sandbox import debs
from builder.sandbox.engine import Engine, Run
from builder.sandbox.process_lock import ProcessLock
from builder.text import one_line
from builder.threads import in_parallel
from builder.upstream.cache import Cache

REPOSITORY = f"builder-{ARCH.machine}"


@dataclass(frozen=True)
class Image:
    tag: str
    id: str
    parent: str
    size: int  # of this layer alone
    used: float

    @property
    def target(self) -> str:
        return self.tag.partition(":")[2].rsplit("-", 2)[0]

    @property
    def role(self) -> str:
        return self.tag.rsplit("-", 2)[1]


def tag_of(target: Target, layers: Sequence[Layer]) -> str:
    """Name the image of these layers. A layer with no .debs is its parent."""
    if not layers:
        return target.image_id or ""
    if not layers[-1]:
        return tag_of(target, layers[:-1])
    key = key_of(tag_of(target, layers[:-1]), sorted(deb.sha256 for deb in layers[-1]))
    compilers = any(deb.name == "build-essential" for deb in layers[-1])
    role = "runtime" if len(layers) == 1 else "build" if compilers else "extra"
    return f"{REPOSITORY}:{target.name}-{role}-{key}"


class Images:
    """Makes, lists and removes builder's images."""

    def __init__(
        self, engine: Engine, cache: Cache, process: ProcessLock, stopping: threading.Event
    ) -> None:
        self._engine, self._cache = engine, cache
        self._process, self._stopping = process, stopping

    def id_of(self, name: str) -> str | None:
        from docker.errors import NotFound

        with self._engine.api() as api:
            try:
                return str(api.inspect_image(name)["Id"])
            except NotFound:
                return None

    def exists(self, target: Target, layers: Sequence[Layer], *, trusted: bool = True) -> bool:
        return self.id_of(self._tag_for(target, layers, trusted)) is not None

    def _tag_for(self, target: Target, layers: Sequence[Layer], trusted: bool) -> str:
        """A stranger's layers may use our image, but what is made of them is never ours."""
        tag = tag_of(target, layers)
        if trusted or self.id_of(tag):
            return tag
        key = key_of(tag, [[deb.sha256 for deb in layer] for layer in layers])
        return f"{REPOSITORY}:{target.name}-foreign-{key}"

    def ensure(
        self,
        target: Target,
        layers: Sequence[Layer],
        fetch: Callable[[Deb], Path],
        progress: Callable[[str], None],
        *,
        trusted: bool = True,
    ) -> str:
        """Make the image of these layers unless Docker has it, and return its tag.

        Layers are `trusted` if our own apt chose them from Debian's signed lists.
        """
        if not layers:
            base = target.image_id or ""
            if base and not self.id_of(base):
                raise DockerError(
                    f"Docker does not have the image {target.image} ({base[:19]}).",
                    "Pull or load it yourself; builder never pulls.",
                )
            return base
        *lower, top = layers
        if not top:
            return self.ensure(target, lower, fetch, progress, trusted=trusted)
        tag = self._tag_for(target, layers, trusted)
        files.write(self._stamp(tag), "")  # first, so that a `gc` from now on spares it
        if not self.id_of(tag):
            parent = self.ensure(target, lower, fetch, progress, trusted=trusted)
            with self._only_maker(tag, progress):
                if not self.id_of(tag):
                    self._make(tag, parent, top, fetch, progress)
        return tag

    def _stamp(self, tag: str) -> Path:
        """The file whose time says when an image was last used."""
        return self._cache.root / "images" / tag.partition(":")[2]

    @contextlib.contextmanager
    def _only_maker(self, tag: str, progress: Callable[[str], None]) -> Iterator[None]:
        """Lock an image for the whole machine, whatever the cache, with an abstract socket."""
        with socket.socket(socket.AF_UNIX) as lock:
            announced = False
            while True:
                with contextlib.suppress(OSError):
                    lock.bind(f"\0{REPOSITORY}-{key_of(tag)}")
                    break
                if not announced:
                    progress(f"waiting for image {tag}, which another build is making")
                    announced = True
                if self._stopping.wait(0.3):
                    raise Interrupted
            yield

    def _make(
        self,
        tag: str,
        parent: str,
        layer: Sequence[Deb],
        fetch: Callable[[Deb], Path],
        progress: Callable[[str], None],
    ) -> None:
        progress(f"making image {tag}: fetching {len(layer)} packages")
        paths = in_parallel(fetch, layer)
        with self._process.scratch() as scratch:
            folder = files.make_dirs(scratch / "debs")
            plain = [folder / f"{number:04}.deb" for number in range(len(paths))]
            in_parallel(
                lambda pair: debs.decompress(*pair), zip(paths, plain, strict=True), cores()
            )
            shutil.copy(IMAGES / "install.sh", folder)
            seed = "" if parent else self._seed(tag, plain, scratch)
            output: list[bytes] = []
            steps = 0

            def watch(chunk: bytes) -> None:
                nonlocal steps
                output.append(chunk)
                before = steps * 5 // (2 * len(layer))
                steps += len(re.findall(rb"^(?:Unpacking|Setting up) ", chunk, re.M))
                if (fifths := steps * 5 // (2 * len(layer))) > before and len(layer) > 10:
                    progress(f"making image {tag}: {min(fifths * 20, 100)}% installed")

            command = ["/bin/sh", "/debs/install.sh"]
            limits = Limits(time=3600)
            run = Run(parent or seed, command, {"/debs": folder}, {}, limits, "image", tag)
            try:
                result = self._engine.run(run, watch)
            finally:
                if seed:
                    self.remove(seed)
        if result.status:
            tail = b"".join(output)[-600:].decode(errors="replace")
            raise MachineError(
                f"Installing Debian's packages for {tag} failed: {one_line(tail, 600)}",
                "Check that Docker's disk has room, and run `builder doctor`.",
            )

    def _seed(self, tag: str, packages: list[Path], scratch: Path) -> str:
        """Import the unpacked files of a first layer, so that dpkg can run and install it."""
        debs.root_tar(packages, scratch / "root.tar")
        name = f"{tag.split(':')[1].rsplit('-', 2)[0]}-seed-{self._process.id}"
        with self._engine.api() as api:
            api.import_image_from_file(str(scratch / "root.tar"), REPOSITORY, name)
        return f"{REPOSITORY}:{name}"

    def list(self) -> list[Image]:
        with self._engine.api() as api:
            rows = api.images(all=True)
        sizes = {row["Id"]: row["Size"] for row in rows}
        found = []
        for row in rows:
            for tag in row.get("RepoTags") or ():
                if re.fullmatch(rf"{REPOSITORY}:.+-\w+-[0-9a-f]+", tag):
                    stamp, parent = self._stamp(tag), row.get("ParentId", "")
                    used = stamp.stat().st_mtime if stamp.exists() else row["Created"]
                    size = row["Size"] - (0 if "-runtime-" in tag else sizes.get(parent, 0))
                    found.append(Image(tag, row["Id"], parent, size, used))
        return sorted(found, key=lambda image: image.tag)

    def remove(self, tag: str) -> bool:
        """Remove an image, unless a container uses it. Returns whether it went."""
        try:
            with self._engine.api() as api:
                api.remove_image(tag)
        except (DockerError, Interrupted):
            return False
        self._stamp(tag).unlink(missing_ok=True)
        return True

    def trim(self, limit: int, keep: set[str]) -> Sequence[Image]:
        """Remove the least recently used images, children first, until `limit` is met."""
        images = sorted(self.list(), key=lambda image: image.used)
        removed: list[Image] = []
        skipped, in_use_since = set(keep), self._cache.in_use_since()
        while sum(image.size for image in images) > limit:
            parents = {image.parent for image in images}
            idle = (image for image in images if image.used < in_use_since)
            image = next((i for i in idle if i.id not in parents and i.tag not in skipped), None)
            if image is None:
                break
            skipped.add(image.tag)
            if self.remove(image.tag):
                images.remove(image)
                removed.append(image)
        return removed
