"""Debian's 32-bit Python, which also runs pip, build backends, Cython and meson.

images/_builder_native.py starts it, and images/_builder_disguise.py makes it pass for the target's.
"""

from typing import Any

from builder.model.lock import Lock
from builder.sandbox import host
from builder.sandbox.environments import Environments, Interpreter
from builder.sandbox.scripts import Scripts
from builder.sandbox.toolchains import base
from builder.sandbox.toolchains.packages import LOADERS, HostPackages
from builder.upstream.cache import Cache

MOUNT = "/native-python"
# With this, a container's first process stays emulated, and those that it starts do not.
START_EMULATED = {"_BUILDER_PYTHON": "emulated"}


class Python:
    name = "Python"

    def __init__(
        self, packages: HostPackages, scripts: Scripts, cache: Cache, environments: Environments
    ) -> None:
        self._packages, self._scripts, self._cache = packages, scripts, cache
        self._environments = environments

    def prepare(self, lock: Lock, image_of: base.ImageOf) -> base.StandIn:
        target = lock.target
        if target.image:
            raise base.Unavailable("the image has its own")
        python = f"python{target.python_short}"
        wanted, arch = [f"{python}-minimal", f"lib{python}-stdlib"], host.narrow_debian_arch()
        programs = self._packages.fetch(target.suite, arch, wanted, {python: "python"})
        for package in (*wanted, "zlib1g"):
            base.require_same(lock, package, programs.version_of(package), base.source_version)
        mounts = {MOUNT: programs.path, LOADERS[programs.arch]: programs.loader}
        image = image_of(lock.layers.without_extras)

        def compare() -> dict[str, Any]:
            bare = {"/env": self._environments.empty(Interpreter(target, image))}
            emulated, native = (
                self._scripts.run_trusted("interpreters", target, image, None, one).messages[0]
                for one in (bare, bare | mounts)
            )
            return {"started": native["native"], "same": native["facts"] == emulated["facts"]}

        seen = base.probe(self._cache, compare, programs.path.name, image)
        if not seen["started"]:
            raise base.Unavailable(f"this machine does not run {programs.arch} programs")
        if not seen["same"]:
            raise base.Unavailable("a build could tell it from the target's")
        return base.StandIn(programs.debs, mounts)
