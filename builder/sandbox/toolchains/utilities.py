"""Native builds of the programs that install packages, write bytecode and zip wheels.

They come from the target's own Debian release, and run no code of any package that is built.
"""

import contextlib
import dataclasses
import logging

from builder.errors import Interrupted, MachineError, Refusal
from builder.model import Lock, Target
from builder.sandbox import host
from builder.sandbox.scripts import Reply, Script, Scripts
from builder.sandbox.toolchains.packages import (
    HostPackages,
    HostPrograms,
    Selection,
    source_version,
)
from builder.sandbox.toolchains.relocation import library_folder, padded

# dpkg, and what it and the packages' scripts start most often.
_HELPERS = (
    "basename|cat|chmod|chown|cp|cut|dirname|head|ln|md5sum|mkdir|mktemp|mv|readlink|rm|rmdir|sort"
    "|touch|tr|grep|sed|tar|dpkg|dpkg-(?:deb|divert|query|split|trigger)|update-alternatives"
)
MOUNT = "/tmp/native"  # elsewhere, the mount point would stay in an image
log = logging.getLogger("builder")


class Utilities:
    def __init__(self, packages: HostPackages, scripts: Scripts, *, enabled: bool) -> None:
        self._packages, self._scripts, self._enabled = packages, scripts, enabled

    def for_target(self, target: Target) -> HostPrograms | None:
        """Fetch dpkg, its helpers, and the release's Python. None where they cannot be used."""
        release, arch = target.release, host.debian_arch(target.architecture)
        if not (self._enabled and release and arch):
            return None
        try:
            return self._packages.fetch(target, arch, _selection(release, arch))
        except Interrupted:
            raise
        except (MachineError, Refusal) as reason:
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


def _selection(release: Target, arch: str) -> Selection:
    python, modules = f"python{release.python_short}", f"{library_folder(arch)}perl-base"
    packages = ["coreutils", "dash", "dpkg", "grep", "perl-base", "sed", f"{python}-minimal"]
    files = {
        rf"(?:usr/)?bin/({_HELPERS})": r"helpers/\1",
        rf"(?:usr/)?bin/(dash|perl|{python})": r"\1",
        r"usr/lib/[^/]+/(perl-base/.*)": r"\1",
    }
    strings = [
        # That name is all that dpkg knows of the processor, and it has no option to set it.
        ("helpers/dpkg*", arch, release.architecture.debian),
        ("perl", modules, padded(modules, MOUNT, "perl-base")),
    ]
    return Selection(MOUNT, packages, files, strings=strings)
