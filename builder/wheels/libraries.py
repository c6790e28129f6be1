"""The Debian packages that one of upstream's wheels needs."""

import contextlib
import shutil
import tempfile
import zipfile
from pathlib import Path

from builder.wheels import elf

# What manylinux lets a wheel take from the system, apart from glibc and libgcc.
_MANYLINUX = {
    "libGL.so.1": "libgl1",
    "libICE.so.6": "libice6",
    "libSM.so.6": "libsm6",
    "libX11.so.6": "libx11-6",
    "libXext.so.6": "libxext6",
    "libXrender.so.1": "libxrender1",
    "libatomic.so.1": "libatomic1",
    "libexpat.so.1": "libexpat1",
    "libglib-2.0.so.0": "libglib2.0-0",
    "libgobject-2.0.so.0": "libglib2.0-0",
    "libgthread-2.0.so.0": "libglib2.0-0",
    "libstdc++.so.6": "libstdc++6",
    "libz.so.1": "zlib1g",
}


def system_packages(wheel: Path, filename: str) -> list[str]:
    """List the packages of the system libraries that a wheel links."""
    if filename.endswith("-any.whl"):
        return []
    needed: set[str] = set()
    with contextlib.suppress(zipfile.BadZipFile), zipfile.ZipFile(wheel) as archive:
        for member in archive.infolist():
            if ".so" in member.filename and member.file_size < 1 << 30:
                with archive.open(member) as file, tempfile.TemporaryFile() as copy:
                    shutil.copyfileobj(file, copy)
                    needed.update(elf.read(copy, member.file_size).needed)
    return sorted({_MANYLINUX[name] for name in needed if name in _MANYLINUX})
