"""Debian's cross compilers and assembler."""

from dataclasses import dataclass

from builder.model.acceleration import Acceleration
from builder.model.lock import Lock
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

MOUNT = "/native"


@dataclass
class Compilers:
    packages: HostPackages
    probes: Probes
    name = "compilers"
    rung = Acceleration.COMPILERS

    def prepare(self, lock: Lock, image_of: ImageOf) -> NativeTool:
        if not lock.strip:
            raise Unavailable("debug information is kept, and it describes the compiler")
        target, triplet = lock.target, lock.target.architecture.triplet
        wanted = {"cc1": "cc1", "cc1plus": "cc1plus", "lto1": "lto1", f"{triplet}-as": "as"}
        arch = host.debian_arch(target.architecture)
        programs = self.packages.fetch(target, arch, [f"g++-{target.gcc}-{triplet}"], wanted)
        for name in (f"cpp-{target.gcc}", "binutils"):
            require_same(lock, name, programs.version_of(f"{name}-{triplet}"), upstream_version)

        shim = {"NATIVE": " ".join(programs.launcher(MOUNT))}
        tool = NativeTool(programs.debs, {MOUNT: programs.path}, shim)
        image = image_of(lock.layers.without_extras)
        return self.probes.through_shims("probes.compilers", lock, image, tool)
