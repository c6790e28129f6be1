"""What the toolchains share: Debian's packages for the host's own processor, in one flat folder."""

import posixpath
import re
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from builder.keys import key_of
from builder.model.inputs import Deb
from builder.sandbox import debs, host
from builder.threads import in_parallel
from builder.upstream.apt import Archive, DebGone
from builder.upstream.cache import Cache
from builder.upstream.debian import Debian

# Where each host architecture's programs look for their loader and their libraries.
LOADERS = {"amd64": "/lib64/ld-linux-x86-64.so.2", "arm64": "/lib/ld-linux-aarch64.so.1"}
LIBRARY_FOLDERS = {"amd64": "/usr/lib/x86_64-linux-gnu", "arm64": "/usr/lib/aarch64-linux-gnu"}
MOUNT = "/native"


class Unavailable(Exception):
    """Why some work runs emulated."""


@dataclass(frozen=True)
class HostPrograms:
    """A folder of programs and their libraries, to mount at /native."""

    path: Path
    arch: str
    debs: tuple[Deb, ...]

    @property
    def launcher(self) -> list[str]:
        """The words to put before a program, so that it finds its own libraries."""
        loader = posixpath.basename(LOADERS[self.arch])
        return [f"{MOUNT}/{loader}", "--library-path", MOUNT]


def fetch(
    debian: Debian, cache: Cache, suite: str, packages: Sequence[str], programs: Mapping[str, str]
) -> HostPrograms:
    """Take the `programs`, each under its new name, and every library from some packages."""
    arch = host.debian_arch()
    if arch is None:
        raise Unavailable("this host has no use for native tools, or Debian has none for it")
    archive = debian.archive(suite, arch)
    try:
        return _unpack(archive, cache, packages, programs)
    except DebGone:
        archive.update()
        return _unpack(archive, cache, packages, programs)


def _unpack(
    archive: Archive, cache: Cache, packages: Sequence[str], programs: Mapping[str, str]
) -> HostPrograms:
    # Packages for "all" architectures hold neither programs nor libraries.
    ending = f"_{archive.arch}.deb"
    wanted = tuple(deb for deb in archive.resolve(packages) if deb.path.endswith(ending))

    def make(root: Path) -> None:
        in_parallel(lambda deb: _take(archive.download(deb), programs, root), wanted)

    key = key_of([deb.sha256 for deb in wanted], programs)
    return HostPrograms(cache.tree(f"native-{key}", make), archive.arch, wanted)


def _take(deb: Path, programs: Mapping[str, str], root: Path) -> None:
    with debs.payload(deb) as archive:
        for member in archive:
            folder, name = posixpath.split(member.name)
            is_library = folder.endswith("-linux-gnu") and re.search(r"\.so(\.|$)", name)
            is_program = name in programs and member.mode & 0o100 and "/share/" not in folder
            if not (is_library or is_program):
                continue
            path = root / programs.get(name, name)
            if member.issym() and "/" not in member.linkname:
                path.symlink_to(member.linkname)
            elif member.isreg() and (data := archive.extractfile(member)):
                with path.open("xb") as file:
                    shutil.copyfileobj(data, file)
                path.chmod(0o755)
