"""What every job of one process shares: settings, upstream, Docker and the targets."""

import contextlib
import functools
import json
import os
import shutil
import threading
from pathlib import Path
from types import TracebackType
from typing import Self

from builder import files, targets
from builder.config import Settings, cores
from builder.errors import DockerError, MachineError, UsageError
from builder.model import Deb, Target
from builder.pipeline.recipes import Recipes
from builder.sandbox import host
from builder.sandbox.engine import Engine
from builder.sandbox.images import Images
from builder.sandbox.owner import Owner
from builder.sandbox.scripts import Scripts
from builder.text import size
from builder.upstream.client import Upstream
from builder.upstream.debian import ESSENTIAL, Archive


class Workshop:
    def __init__(self, settings: Settings) -> None:
        for name, path in (("data", settings.data_dir), ("cache", settings.cache_dir)):
            try:
                files.make_dirs(path)
            except OSError as error:
                problem = error.strerror
            else:
                problem = "" if path.is_dir() and os.access(path, os.W_OK) else "Not writable"
            if problem:
                raise UsageError(
                    f"Cannot use {path} as the {name} directory: {problem}.",
                    f"Set BUILDER_{name.upper()}_DIR to a folder that you can write to.",
                )
        self.settings = settings
        self.recipes = Recipes(settings)
        self.upstream = Upstream(settings)
        self.cache = self.upstream.cache
        self.owner = Owner(settings.data_dir)
        self.engine = Engine(self.owner)
        self.images = Images(self.engine, self.cache)
        self.scripts = Scripts(self.engine, self.cache)
        self.jobs_running: set[int] = set()  # by thread
        self.target = functools.cache(self._target)

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: object, traceback: TracebackType | None
    ) -> None:
        self.stop()
        self.owner.close()

    def stop(self) -> None:
        """Make every job in progress end soon, as interrupted."""
        self.upstream.http.stopping.set()
        self.engine.stop()

    def clear_orphans(self) -> None:
        """Remove the containers and scratch space of this data directory's dead processes."""
        if self.owner.has_dead():
            with contextlib.suppress(DockerError):  # they stay noted until Docker is back
                self.engine.clear_orphans()
                self.owner.clear_dead()

    def low_disk(self) -> str | None:
        for path in (self.settings.data_dir, self.settings.cache_dir):
            free = shutil.disk_usage(files.make_dirs(path)).free
            if free < self.settings.storage.min_free:
                return f"the disk of {path} has only {size(free)} free"
        return None

    def cannot_build(self) -> str | None:
        try:
            self.engine.version()
        except DockerError:
            return "Docker is not answering"
        return None if host.emulator() or host.runs_arm_itself() else "QEMU is not registered"

    def core_share(self) -> int:
        """How many jobs one build may run, given the other builds on this machine."""
        ours = len(self.jobs_running | {threading.get_ident()})
        return max(1, cores() // max(ours, self.engine.builds_running() + 1))

    def archive(self, target: Target) -> Archive:
        return Archive(self.settings, self.cache, target.suite)

    def layers(self, target: Target, *sets: tuple[str, ...]) -> tuple[tuple[Deb, ...], ...]:
        """The target's runtime layer, then one layer for each set of packages."""
        if target.image_id:
            status = (self._description(target) / "status").read_text()
            return self.archive(target).layers([(), *sets], status)
        return self.archive(target).layers([(ESSENTIAL, *target.runtime_packages), *sets])

    def _target(self, name: str) -> Target:
        shipped = targets.shipped()
        if name in shipped:
            return shipped[name]
        own = self.settings.target.get(name)
        if own is None:
            raise MachineError(f"No target {name} is set up here.", f"Add [target.{name}].")
        image_id = self.images.id_of(own.image)
        if image_id is None:
            raise DockerError(
                f"Docker does not have the image {own.image}, which target {name} starts from.",
                f"Run `docker pull --platform linux/arm/v7 {own.image}`; builder never pulls.",
            )
        ours = {"name": name, "image": own.image, "image_id": image_id, "python": own.python}
        draft = next(iter(shipped.values())).replace(**ours)
        try:
            facts = json.loads((self._description(draft) / "facts").read_text())
        except DockerError:
            raise
        except MachineError as error:
            raise UsageError(
                f"Cannot run {own.python} in {own.image}. {error.message}",
                f"Set target.{name}.python to the path of Python 3.9 or newer in that image.",
            ) from None
        base = shipped.get(facts["suite"])
        if base is None or (facts["system"], facts["arch"]) != ("debian", "armhf"):
            raise UsageError(
                f"The image {own.image} is {facts['system']} {facts['suite']} for {facts['arch']}.",
                f"Use a linux/arm/v7 image of Debian {', '.join(shipped)}.",
            )
        debians_own = own.python.startswith("/usr/bin/")
        return base.replace(
            **ours,
            python_version=facts["python_version"],
            glibc=facts["glibc"],
            runtime_packages=(),
            build_packages=tuple(
                p for p in base.build_packages if debians_own or "python" not in p
            ),
        )

    def _description(self, target: Target) -> Path:
        def make(root: Path) -> None:
            image = target.image_id or ""
            reply = self.scripts.run_trusted("describe", target, image, {}, {}, root / "status")
            (root / "facts").write_text(json.dumps(reply.messages[0]))

        return self.cache.tree(f"image-{files.key_of(target.image_id, target.python)}", make)
