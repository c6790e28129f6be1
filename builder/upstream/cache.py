"""The cache directory: files by hash, and read-only trees by key. Both are made once."""

import contextlib
import hashlib
import os
import sys
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

import httpx

from builder import files
from builder.errors import HashMismatch
from builder.text import redact
from builder.upstream.http import Http

T = TypeVar("T")
R = TypeVar("R")
MAX_DOWNLOAD = 4 << 30


def in_parallel(function: Callable[[T], R], items: Iterable[T], workers: int = 6) -> list[R]:
    pool = ThreadPoolExecutor(workers)
    try:
        return list(pool.map(function, items))
    finally:
        pool.shutdown(wait=not isinstance(sys.exception(), KeyboardInterrupt), cancel_futures=True)


class Cache:
    def __init__(self, root: Path, http: Http) -> None:
        self.root = root
        self.http = http

    def path(self, digest: str) -> Path:
        return files.by_hash(self.root / "files", digest)

    def find(self, digest: str) -> Path | None:
        """The file, if it is here and still has that hash."""
        path = self.path(digest)
        try:
            if files.sha256(path) == digest:
                _touch(path)
                return path
        except FileNotFoundError:
            return None
        path.unlink(missing_ok=True)
        return None

    def store(self, chunks: Iterable[bytes], hashes: dict[str, str], source: str) -> Path:
        """Keep a stream under its SHA-256, unless it contradicts one of `hashes`."""
        known = hashes.keys() & {"md5", "sha1", "sha224", "sha384", "sha512"}
        sums = {name: hashlib.new(name) for name in {"sha256", *known}}
        temporary = files.partial(self.root / "files" / "new")
        try:
            with temporary.open("wb") as file:
                for chunk in chunks:
                    file.write(chunk)
                    for running in sums.values():
                        running.update(chunk)
            for name, running in sums.items():
                if name in hashes and running.hexdigest() != hashes[name].lower():
                    raise HashMismatch(
                        f"{source} has the wrong hash: its {name} is {running.hexdigest()}, "
                        f"not {hashes[name]}.",
                        "Nothing was kept. Try again, or check the mirror.",
                    )
            path = self.path(sums["sha256"].hexdigest())
            files.make_dirs(path.parent)
            temporary.chmod(0o444)
            return temporary.replace(path)
        finally:
            temporary.unlink(missing_ok=True)

    def add(self, path: Path, digest: str | None = None) -> Path:
        with path.open("rb") as file:
            chunks = iter(lambda: file.read(1 << 20), b"")
            return self.store(chunks, {"sha256": digest} if digest else {}, str(path))

    def download(self, url: str, hashes: dict[str, str]) -> Path:
        if "sha256" in hashes and (path := self.find(hashes["sha256"])):
            return path

        def read(reply: httpx.Response) -> Path:
            return self.store(self.http.chunks(reply, MAX_DOWNLOAD), hashes, redact(url))

        # Some servers label a .tar.gz as gzip-encoded when the client offers to decode it.
        return self.http.request(url, read, {"Accept-Encoding": "identity"})

    def tree(self, key: str, make: Callable[[Path], None]) -> Path:
        """The directory that `make` fills, sealed and readable by a container's user."""
        path = self.root / "trees" / key
        if not path.is_dir():
            with self.lock(key):
                if not path.is_dir():
                    temporary = files.make_dirs(files.partial(path))
                    try:
                        make(temporary)
                        _open_up(temporary)
                        temporary.rename(path)
                    finally:
                        files.remove(temporary)
        _touch(path)
        return path

    def lock(self, key: str) -> contextlib.AbstractContextManager[bool]:
        return files.locked(self.root / "locks" / key)

    def trim(self, limit: int, spare_seconds: float) -> int:
        """Drop the least recently used entries down to `limit`. Returns the bytes freed."""
        entries = []
        for pattern in ("files/*/*", "files/.*", "trees/*", "pages/*"):
            for path in self.root.glob(pattern):
                with contextlib.suppress(FileNotFoundError):
                    entries.append((path.stat().st_mtime, files.disk_usage(path), path))
        total, freed = sum(entry[1] for entry in entries), 0
        for used, length, path in sorted(entries):
            idle = time.time() - used
            abandoned = path.suffix == ".partial" and idle > 86400
            if abandoned or (total - freed > limit and idle >= spare_seconds):
                # Renamed first, so that half a tree is never taken for a whole one.
                with contextlib.suppress(FileNotFoundError):
                    files.remove(path.rename(files.partial(path)))
                    freed += length
        return freed


def _touch(path: Path) -> None:
    with contextlib.suppress(OSError):
        os.utime(path)


def _open_up(root: Path) -> None:
    for path in root.rglob("*"):
        if not path.is_symlink():
            mode = path.stat().st_mode
            if mode & 0o777 != 0o444:
                path.chmod(0o755 if mode & 0o100 else 0o644)
