"""The Debian packages that one of upstream's wheels needs."""

import contextlib
import posixpath
import re
import shutil
import tempfile
import zipfile
from pathlib import Path

from builder.upstream import ContentsIndex
from builder.wheels import elf

_ALWAYS_THERE = re.compile(r"(ld-linux-\w+|lib(anl|c|dl|gcc_s|m|pthread|resolv|rt|util))\.so\.\d+")
# These have the same package on every target, which spares most runs the Contents index.
_USUAL = {"libatomic.so.1": "libatomic1", "libstdc++.so.6": "libstdc++6", "libz.so.1": "zlib1g"}


def system_packages(wheel: Path, filename: str, contents: ContentsIndex) -> list[str]:
    """List the target's packages of the libraries that a wheel links and does not bring along."""
    if filename.endswith("-any.whl"):
        return []
    needed, own = set[str](), set[str | None]()
    with contextlib.suppress(zipfile.BadZipFile), zipfile.ZipFile(wheel) as archive:
        for member in archive.infolist():
            if ".so" in member.filename and member.file_size < 1 << 30:
                with archive.open(member) as file, tempfile.TemporaryFile() as copy:
                    shutil.copyfileobj(file, copy)
                    binary = elf.read(copy, member.file_size, contents.architecture)
                needed.update(binary.needed)
                own.update((posixpath.basename(member.filename), binary.soname))
    libraries = (name for name in needed - own if not _ALWAYS_THERE.fullmatch(name))
    packages = {_USUAL.get(name) or contents.runtime_package(name) for name in libraries}
    return sorted(filter(None, packages))
