"""Debian's cross compiler for Fortran."""

from typing import Any

from builder.model.lock import Lock
from builder.model.procedure import PROCEDURES
from builder.model.target import ARCH
from builder.sandbox import host
from builder.sandbox.plans import ShimPlan
from builder.sandbox.scripts import Scripts
from builder.sandbox.toolchains import base
from builder.sandbox.toolchains.packages import HostPackages
from builder.sandbox.toolchains.shim import shim_settings
from builder.upstream.cache import Cache

MOUNT = "/native-fortran"


class Fortran:
    name = "Fortran"

    def __init__(self, packages: HostPackages, scripts: Scripts, cache: Cache) -> None:
        self._packages, self._scripts, self._cache = packages, scripts, cache

    def prepare(self, lock: Lock, image_of: base.ImageOf) -> base.StandIn | None:
        target = lock.target
        emulated, cross = f"gfortran-{target.gcc}", f"gfortran-{target.gcc}-{ARCH.triplet}"
        if not any(deb.name == emulated for deb in lock.debs):
            return None
        if not (lock.strip and PROCEDURES[lock.procedure].shims_fortran):
            raise base.Unavailable("this build's output describes the compiler")
        programs = self._packages.fetch(target.suite, host.debian_arch(), [cross], {"f951": "f951"})
        base.require_same(lock, emulated, programs.version_of(cross), base.upstream_version)

        shim = {"NATIVE_FORTRAN": " ".join([*programs.launcher(MOUNT), f"{MOUNT}/f951"])}
        plan = ShimPlan(triplet=ARCH.triplet, gcc=target.gcc, shim=shim_settings(lock) | shim)
        mounts = {MOUNT: programs.path}
        image = image_of(lock.layers.all)

        def compare() -> dict[str, Any]:
            return self._scripts.run_trusted("fortran", target, image, plan, mounts).messages[0]

        seen = base.probe(self._cache, compare, programs.path.name, image, target.python)
        if seen["native"] != seen["emulated"]:
            raise base.Unavailable("its output differs from the target's")
        return base.StandIn(programs.debs, mounts, shim)
