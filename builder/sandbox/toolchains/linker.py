"""Debian's 32-bit cross linker. The 64-bit one lays its output out differently."""

from typing import Any

from builder.model.lock import Lock
from builder.model.target import ARCH
from builder.sandbox import host
from builder.sandbox.plans import ShimPlan
from builder.sandbox.scripts import Scripts
from builder.sandbox.toolchains import base
from builder.sandbox.toolchains.packages import HostPackages
from builder.upstream.cache import Cache

MOUNT = "/native-linker"
_BINUTILS, _PLUGIN = f"binutils-{ARCH.triplet}", "liblto_plugin.so"
_FILES = {f"{ARCH.triplet}-ld.bfd": "ld", _PLUGIN: _PLUGIN, f"{_PLUGIN}.0.0.0": _PLUGIN}


class Linker:
    name = "linker"

    def __init__(self, packages: HostPackages, scripts: Scripts, cache: Cache) -> None:
        self._packages, self._scripts, self._cache = packages, scripts, cache

    def prepare(self, lock: Lock, image_of: base.ImageOf) -> base.StandIn:
        target = lock.target
        # Debian moved the plug-in with GCC 14.
        gcc = f"gcc-{target.gcc}" + ("-i686-linux-gnu" if target.gcc >= 14 else "")
        arch = host.narrow_debian_arch()
        programs = self._packages.fetch(target.suite, arch, [_BINUTILS], _FILES, alone=[gcc])
        base.require_same(lock, "binutils", programs.version_of(_BINUTILS), base.source_version)

        command = [*programs.launcher(MOUNT), f"{MOUNT}/ld", "-plugin", f"{MOUNT}/{_PLUGIN}"]
        shim, mounts = {"NATIVE_LD": " ".join(command)}, {MOUNT: programs.path}
        plan = ShimPlan(triplet=ARCH.triplet, gcc=target.gcc, shim=shim)
        image = image_of(lock.layers.without_extras)

        def compare() -> dict[str, Any]:
            return self._scripts.run_trusted("linkers", target, image, plan, mounts).messages[0]

        seen = base.probe(self._cache, compare, programs.path.name, image, target.python)
        if seen["native"] != seen["emulated"]:
            raise base.Unavailable("its output differs from the target's")
        return base.StandIn(programs.debs, mounts, shim)
