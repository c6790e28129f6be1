"""Debian's cross compiler for Fortran."""

from dataclasses import dataclass

from builder.model.acceleration import Acceleration
from builder.model.lock import Lock
from builder.model.procedure import PROCEDURES
from builder.sandbox import host
from builder.sandbox.toolchains.native_tool import (
    ImageOf,
    NativeTool,
    Probes,
    Unavailable,
    require_same,
    upstream_version,
)
from builder.sandbox.toolchains.packages import HostPackages
from builder.sandbox.toolchains.shim import shim_settings

MOUNT = "/native-fortran"


@dataclass
class Fortran:
    packages: HostPackages
    probes: Probes
    name = "Fortran"
    rung = Acceleration.TOOLS

    def prepare(self, lock: Lock, image_of: ImageOf) -> NativeTool | None:
        target, emulated = lock.target, f"gfortran-{lock.target.gcc}"
        if not any(deb.name == emulated for deb in lock.debs):
            return None
        if not (lock.strip and PROCEDURES[lock.procedure].shims_fortran):
            raise Unavailable("this build's output describes the compiler")
        cross = f"{emulated}-{target.architecture.triplet}"
        arch = host.debian_arch(target.architecture)
        programs = self.packages.fetch(target, arch, [cross], {"f951": "f951"})
        require_same(lock, emulated, programs.version_of(cross), upstream_version)

        shim = {"NATIVE_FORTRAN": " ".join([*programs.launcher(MOUNT), f"{MOUNT}/f951"])}
        shim["FORTRAN_FLAGS"] = shim_settings(lock)["FORTRAN_FLAGS"]
        tool = NativeTool(programs.debs, {MOUNT: programs.path}, shim)
        return self.probes.through_shims("probes.fortran", lock, image_of(lock.layers.all), tool)
