"""Debian's cross compilers and assembler."""

from typing import Any

from builder.model.lock import Lock
from builder.model.target import ARCH
from builder.sandbox import host
from builder.sandbox.plans import ShimPlan
from builder.sandbox.scripts import Scripts
from builder.sandbox.toolchains import base
from builder.sandbox.toolchains.packages import HostPackages
from builder.upstream.cache import Cache

MOUNT = "/native"
_TOOLS = {"cc1": "cc1", "cc1plus": "cc1plus", "lto1": "lto1", f"{ARCH.triplet}-as": "as"}


class Compilers:
    name = "compilers"

    def __init__(self, packages: HostPackages, scripts: Scripts, cache: Cache) -> None:
        self._packages, self._scripts, self._cache = packages, scripts, cache

    def prepare(self, lock: Lock, image_of: base.ImageOf) -> base.StandIn:
        if not lock.strip:
            raise base.Unavailable("debug information is kept, and it describes the compiler")
        target = lock.target
        wanted = [f"g++-{target.gcc}-{ARCH.triplet}"]
        programs = self._packages.fetch(target.suite, host.debian_arch(), wanted, _TOOLS)
        for tool in (f"cpp-{target.gcc}", "binutils"):
            cross = programs.version_of(f"{tool}-{ARCH.triplet}")
            base.require_same(lock, tool, cross, base.upstream_version)

        shim = {"NATIVE": " ".join(programs.launcher(MOUNT))}
        plan = ShimPlan(triplet=ARCH.triplet, gcc=target.gcc, shim=shim)
        mounts = {MOUNT: programs.path}
        image = image_of(lock.layers.without_extras)

        def compare() -> dict[str, Any]:
            return self._scripts.run_trusted("compilers", target, image, plan, mounts).messages[0]

        seen = base.probe(self._cache, compare, programs.path.name, image, target.python)
        if seen["native"] != seen["emulated"]:
            raise base.Unavailable("its macros or include path differ from the target's")
        return base.StandIn(programs.debs, mounts, shim | seen["includes"])
