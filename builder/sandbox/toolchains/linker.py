"""Debian's 32-bit cross linker. The 64-bit one lays its output out differently."""

from dataclasses import dataclass

from builder.model.acceleration import Acceleration
from builder.model.lock import Lock
from builder.sandbox import host
from builder.sandbox.toolchains.native_tool import (
    ImageOf,
    NativeTool,
    Probes,
    require_same,
    source_version,
)
from builder.sandbox.toolchains.packages import HostPackages

MOUNT = "/native-linker"
_PLUGIN = "liblto_plugin.so"


@dataclass
class Linker:
    packages: HostPackages
    probes: Probes
    name = "linker"
    rung = Acceleration.TOOLS

    def prepare(self, lock: Lock, image_of: ImageOf) -> NativeTool:
        target, triplet = lock.target, lock.target.architecture.triplet
        # Debian moved the plug-in with GCC 14.
        gcc = f"gcc-{target.gcc}" + ("-i686-linux-gnu" if target.gcc >= 14 else "")
        wanted = {f"{triplet}-ld.bfd": "ld", _PLUGIN: _PLUGIN, f"{_PLUGIN}.0.0.0": _PLUGIN}
        arch, binutils = host.narrow_debian_arch(target.architecture), f"binutils-{triplet}"
        programs = self.packages.fetch(target, arch, [binutils], wanted, alone=[gcc])
        require_same(lock, "binutils", programs.version_of(binutils), source_version)

        command = [*programs.launcher(MOUNT), f"{MOUNT}/ld", "-plugin", f"{MOUNT}/{_PLUGIN}"]
        tool = NativeTool(programs.debs, {MOUNT: programs.path}, {"NATIVE_LD": " ".join(command)})
        image = image_of(lock.layers.without_extras)
        return self.probes.through_shims("probes.linker", lock, image, tool)
