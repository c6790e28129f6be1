"""The cache directory: files by hash, and read-only trees by key. Both are made once."""

import contextlib
import hashlib
import os
import time
from collections.abc import Callable, Iterable
from pathlib import Path

from builder import files
from builder.errors import HashMismatch


class Cache:
    def __init__(self, root: Path) -> None:
        self.root = root

    def note(self, key: str) -> Path:
        """The place for a small remembered answer, such as a project page. It may not exist."""
        return self.root / "pages" / key

    def path(self, digest: str) -> Path:
        return files.by_hash(self.root / "files", digest)

    def find(self, digest: str) -> Path | None:
        """Return the file with this hash, if it is here and undamaged."""
        path = self.path(digest)
        try:
            if files.sha256(path) == digest:
                _touch(path)
                return path
        except FileNotFoundError:
            return None
        path.unlink(missing_ok=True)
        return None

    def put(self, chunks: Iterable[bytes], hashes: dict[str, str], source: str) -> Path:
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
        """Copy a file in, unless it contradicts `digest`."""
        return self.put(files.chunks(path), {"sha256": digest} if digest else {}, str(path))

    def tree(self, key: str, make: Callable[[Path], None]) -> Path:
        """Return the folder of this key, calling `make` to fill it the first time."""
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
    """Make a tree readable by a container's user."""
    for path in root.rglob("*"):
        if not path.is_symlink():
            mode = path.stat().st_mode
            if mode & 0o777 != 0o444:
                path.chmod(0o755 if mode & 0o100 else 0o644)
