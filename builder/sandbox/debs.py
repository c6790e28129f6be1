"""Reads .debs at native speed, as streams. Nothing in them is run or unpacked on the host."""

import contextlib
import posixpath
import subprocess
import tarfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO

from builder.errors import MachineError
from builder.text import one_line

_MERGED = ("bin", "sbin", "lib")


def _extract(option: str, deb: Path, into: IO[bytes]) -> None:
    into.flush()
    result = subprocess.run(["dpkg-deb", option, deb], stdout=into, stderr=subprocess.PIPE)
    if result.returncode:
        raise MachineError(
            f"dpkg-deb cannot read a package: {one_line(result.stderr.decode(errors='replace'))}",
            "Check that the disk has room.",
        )
    into.seek(0, 2)


@contextlib.contextmanager
def contents(deb: Path) -> Iterator[tarfile.TarFile]:
    command = ["dpkg-deb", "--fsys-tarfile", str(deb)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        try:
            with tarfile.open(fileobj=process.stdout, mode="r|", bufsize=1 << 16) as archive:
                yield archive
        except tarfile.TarError as error:
            raise MachineError(f"Cannot read the package {deb.name}: {error}.") from None


def decompress(deb: Path, destination: Path) -> None:
    """The same package with plain tar members, since xz is slow under emulation."""

    def header(name: str, size: int) -> bytes:
        return f"{name:16}{0:<12}{0:<6}{0:<6}{100644:<8}{size:<10}`\n".encode()

    with destination.open("wb") as file:
        file.write(b"!<arch>\n" + header("debian-binary", 4) + b"2.0\n")
        for name, option in (("control.tar", "--ctrl-tarfile"), ("data.tar", "--fsys-tarfile")):
            start = file.tell()
            file.write(header(name, 0))
            _extract(option, deb, file)
            size = file.tell() - start - len(header(name, 0))
            file.seek(start)
            file.write(header(name, size))
            file.seek(0, 2)


def root_tar(debs: Iterable[Path], destination: Path) -> None:
    """A merged-/usr file system with just enough in it to run dpkg."""

    def moved(name: str) -> str:
        name = posixpath.normpath(name)
        return f"usr/{name}" if name.split("/")[0] in _MERGED else name

    seen = {"."}
    with tarfile.open(destination, "w") as root:
        for name in _MERGED:
            link = tarfile.TarInfo(name)
            link.type, link.linkname = tarfile.SYMTYPE, f"usr/{name}"
            root.addfile(link)
        for deb in debs:
            with contents(deb) as archive:
                for member in archive:
                    path = moved(member.name)
                    unwanted = path.startswith(
                        ("usr/share/doc/", "usr/share/man/", "usr/share/locale/")
                    )
                    if unwanted or path in seen or posixpath.normpath(member.name) in _MERGED:
                        continue
                    seen.add(path)
                    data = archive.extractfile(member) if member.isreg() else None
                    member.name = path
                    if member.islnk():
                        member.linkname = moved(member.linkname)
                    root.addfile(member, data)
