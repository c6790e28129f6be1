"""GCC's driver, and the binutils that builds call themselves.

A script is mounted over each, so that a build finds it at its usual path. That script leaves
every question to a copy of the target's own program: see images/shims/driver.sh.
"""

import dataclasses
from dataclasses import dataclass
from pathlib import Path

from builder import files
from builder.keys import key_of
from builder.model import Acceleration, Lock
from builder.sandbox.base_images import BasesOf
from builder.sandbox.scripts import Script
from builder.sandbox.toolchains.gcc import Compilers
from builder.sandbox.toolchains.native_tool import (
    ImageOf,
    NativeTool,
    Probes,
    Unavailable,
    shim_args,
)
from builder.upstream import Cache

_SCRIPT = "#!/bin/bash -p\ntool={tool}\n. /scripts/images/shims/driver.sh\n"


@dataclass
class Driver:
    compilers: Compilers
    probes: Probes
    bases: BasesOf
    cache: Cache
    name, rung = "driver", Acceleration.FULL

    def prepare(self, lock: Lock, image_of: ImageOf) -> NativeTool | None:
        try:
            compilers = self.compilers.prepare(lock, image_of)
        except Unavailable:
            return None  # they say why themselves
        target, image = lock.target, image_of(lock.layers.without_extras)
        start = f"/usr/bin/{target.architecture.triplet}"
        paths = {tool: f"{start}-{tool}-{target.gcc}" for tool in ("gcc", "g++", "cpp")}
        paths |= {tool: f"{start}-{tool}" for tool in ("ar", "nm", "ranlib", "strip")}

        def make(root: Path) -> None:
            originals = self.bases(target.architecture).read(image, *paths.values())
            for tool, path in paths.items():
                files.write(root / "emulated" / tool, originals.get(path, b""))
                files.write(root / tool, _SCRIPT.format(tool=tool))
            for made in root.rglob("*"):
                made.chmod(0o755)

        root = self.cache.tree(f"driver-{key_of(image, paths, _SCRIPT)}", make)
        mounts = {path: root / tool for tool, path in paths.items()}
        mounts |= {"/.native/driver": root, **compilers.mounts}
        plain = Script("probes.driver", target, image, shim_args(lock, compilers), compilers.mounts)
        self.probes.run_both(plain, dataclasses.replace(plain, mounts=mounts))
        return dataclasses.replace(compilers, mounts=mounts)
