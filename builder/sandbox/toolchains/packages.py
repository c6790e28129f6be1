"""Takes programs for the host's own processor from Debian's packages, into one flat folder."""

import functools
import posixpath
import re
import stat
import tarfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from builder.keys import key_of
from builder.model import Deb, Lock, Target
from builder.sandbox import debs
from builder.sandbox.toolchains.native_tool import Unavailable
from builder.threads import in_parallel
from builder.upstream import Cache, Debian
from builder.upstream.apt import Archive, DebGone

# Where each architecture's programs look for their loader and their libraries.
LOADERS = {
    "amd64": "/lib64/ld-linux-x86-64.so.2",
    "arm64": "/lib/ld-linux-aarch64.so.1",
    "i386": "/lib/ld-linux.so.2",
}
LIBRARY_FOLDERS = {
    "amd64": "/usr/lib/x86_64-linux-gnu",
    "arm64": "/usr/lib/aarch64-linux-gnu",
    "i386": "/usr/lib/i386-linux-gnu",
}


def upstream_version(version: str) -> str:
    """Drop Debian's revision. It rebuilds cross tools less often, so theirs may differ."""
    return version.partition("-")[0]


def source_version(version: str) -> str:
    """Drop the mark of a rebuild for one architecture."""
    return re.sub(r"\+b\d+$", "", version)


@dataclass(frozen=True)
class HostPrograms:
    """A folder of programs and their libraries."""

    path: Path
    arch: str
    debs: tuple[Deb, ...]

    @property
    def loader(self) -> Path:
        return self.path / posixpath.basename(LOADERS[self.arch])

    def launcher(self, mount: str) -> list[str]:
        """The words to put before a program, so that it finds its libraries in that folder."""
        return [f"{mount}/{self.loader.name}", "--library-path", mount]

    def version_of(self, package: str) -> str | None:
        return next((deb.version for deb in self.debs if deb.name == package), None)

    def require_same(
        self, lock: Lock, emulated: str, native: str, part: Callable[[str], str] = source_version
    ) -> None:
        """Raise Unavailable unless two packages agree in that `part` of their versions."""
        locked = next((deb.version for deb in lock.debs if deb.name == emulated), None)
        ours = self.version_of(native)
        if locked and part(locked) != part(ours or ""):
            raise Unavailable(f"the mirror's native {emulated} is {ours}, not {locked}")


class HostPackages:
    def __init__(self, debian: Debian, cache: Cache) -> None:
        self._debian, self._cache = debian, cache

    def fetch(
        self,
        target: Target,
        arch: str | None,
        packages: Sequence[str],
        programs: Mapping[str, str],
        alone: Sequence[str] = (),
    ) -> HostPrograms:
        """Take the `programs`, each under its new name, and every library from some packages.

        `packages` come with all that they depend on, and those in `alone` with nothing.
        """
        if arch is None:
            raise Unavailable("this host cannot run Debian's native one")
        archive = self._debian.archive(target, arch)

        try:
            return self._unpack(archive, packages, alone, programs)
        except DebGone:
            archive.update()
            return self._unpack(archive, packages, alone, programs)

    def _unpack(
        self,
        archive: Archive,
        packages: Sequence[str],
        alone: Sequence[str],
        programs: Mapping[str, str],
    ) -> HostPrograms:
        found = list(archive.resolve(packages))
        if alone:
            found += [deb for deb in archive.resolve(alone) if deb.name in alone]
        # Packages for "all" architectures hold neither programs nor libraries.
        wanted = tuple(deb for deb in found if deb.path.endswith(f"_{archive.arch}.deb"))

        def make(root: Path) -> None:
            place = functools.partial(_place, programs)
            in_parallel(lambda deb: debs.copy_out(archive.download(deb), place, root), wanted)

        key = key_of([deb.sha256 for deb in wanted], programs)
        return HostPrograms(self._cache.tree(f"native-{key}", make), archive.arch, wanted)


def _place(programs: Mapping[str, str], member: tarfile.TarInfo) -> str | None:
    """Name the copy of a library or of one of the `programs`. Other files are left out."""
    folder, name = posixpath.split(member.name)
    is_shared = re.search(r"\.so(\.|$)", name)
    is_library = is_shared and folder.endswith(("-linux-gnu", "/lib-dynload"))
    # A package may also have a text file of the program's name, as tar has.
    is_code = member.isreg() and (is_shared or member.mode & stat.S_IXUSR)
    is_program = is_code and name in programs
    return programs.get(name, name) if is_library or is_program else None
