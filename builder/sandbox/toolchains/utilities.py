"""Native builds of the programs that install packages, write bytecode and zip wheels.

They come from the target's own Debian release, and run no code of any package that is built.
"""

import contextlib
import dataclasses
import logging

from builder.errors import Interrupted, MachineError, Refusal
from builder.model import Lock, Target, shipped_targets
from builder.sandbox import host
from builder.sandbox.scripts import Reply, Script, Scripts
from builder.sandbox.toolchains.native_tool import Unavailable
from builder.sandbox.toolchains.packages import (
    HostPackages,
    HostPrograms,
    Selection,
    source_version,
)

# dpkg itself stays emulated, because it must believe in the target's architecture.
_DPKG_HELPERS = "dpkg-deb|dpkg-split|rm|tar"
MOUNT = "/tmp/native"  # elsewhere, the mount point would stay in an image
log = logging.getLogger("builder")


class Utilities:
    def __init__(self, packages: HostPackages, scripts: Scripts, *, enabled: bool) -> None:
        self._packages, self._scripts, self._enabled = packages, scripts, enabled

    def for_target(self, target: Target) -> HostPrograms | None:
        """Fetch dpkg's helpers and the release's Python. None where they cannot be used."""
        release = shipped_targets().get(target.suite)
        if not (self._enabled and release):
            return None
        python = f"python{release.python_short}"
        wanted = ["coreutils", "dpkg", "tar", f"{python}-minimal"]
        files = {rf"(?:usr/)?bin/({_DPKG_HELPERS})": r"helpers/\1", f"usr/bin/{python}": python}
        try:
            arch = host.debian_arch(target.architecture)
            return self._packages.fetch(target, arch, Selection(MOUNT, wanted, files))
        except Interrupted:
            raise
        except (Unavailable, MachineError, Refusal) as reason:
            log.debug("installing and byte-compiling under emulation: %s", reason)
            return None

    def run(self, script: Script, *, native: bool = True) -> Reply:
        """Run a trusted script, with the host's build of the target's Python if there is one."""
        target = script.target
        if native and target.image is None and (programs := self.for_target(target)):
            python = [f"{MOUNT}/python{target.python_short}", "-S"]
            mounts = {**script.mounts, **programs.mounts}
            faster = dataclasses.replace(script, mounts=mounts, interpreter=python)
            with contextlib.suppress(MachineError):  # the emulated run will say what is wrong
                return self._scripts.run_trusted(faster)
        return self._scripts.run_trusted(script)

    def has_zlib_of(self, lock: Lock) -> bool:
        """Whether the native Python compresses as the lock's does."""
        native = self.for_target(lock.target)
        ours = source_version(native.version_of("zlib1g") or "") if native else None
        return any((deb.name, source_version(deb.version)) == ("zlib1g", ours) for deb in lock.debs)
