"""Rewrites the sdist that a backend made, so that its bytes depend only on its files."""

from __future__ import annotations

import gzip
import tarfile


def normalise(source: str, destination: str, epoch: int) -> None:
    with (
        tarfile.open(source) as old,
        open(destination, "wb") as file,
        gzip.GzipFile("", "wb", 6, file, mtime=0) as packed,
        tarfile.open(mode="w", fileobj=packed, format=tarfile.PAX_FORMAT) as new,
    ):
        for member in sorted(old.getmembers(), key=lambda one: one.name):
            if ".git" in member.name.split("/"):
                continue
            copy = tarfile.TarInfo(member.name)
            copy.mtime, copy.mode = epoch, 0o755 if member.mode & 0o100 else 0o644
            if member.isdir() or member.issym():
                copy.type, copy.linkname = member.type, member.linkname
                new.addfile(copy)
            else:
                copy.size = old.getmember(member.linkname).size if member.islnk() else member.size
                new.addfile(copy, old.extractfile(member))
