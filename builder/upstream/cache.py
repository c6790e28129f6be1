"""The cache directory: files by hash, and read-only trees by key. Neither is used damaged."""

import contextlib
import hashlib
import math
import os
import secrets
import stat
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from builder import files
from builder.errors import HashMismatch
from builder.upstream import manifest


class Cache:
    def __init__(self, root: Path) -> None:
        self.root = root
        self._trim_lock = root / "locks" / "trim"

    def remember(self, key: str, data: bytes) -> None:
        """Keep a small answer, such as a project page."""
        files.write(self._note(key), hashlib.sha256(data).digest() + data)

    def recall(self, key: str) -> bytes | None:
        """Return the answer of this key, if it is here and undamaged."""
        try:
            kept = self._note(key).read_bytes()
        except FileNotFoundError:
            return None
        digest, data = kept[:32], kept[32:]
        return data if hashlib.sha256(data).digest() == digest else None

    def _note(self, key: str) -> Path:
        return self.root / "pages" / f"{key}.note"

    def path(self, digest: str) -> Path:
        return files.by_hash(self.root / "files", digest)

    def find(self, digest: str) -> Path | None:
        """Return the file with this hash, if it is here and undamaged."""
        path = self.path(digest)
        self.touch(path)
        if files.is_intact(path, digest):
            return path
        if path.exists() and not files.is_intact(path, digest):  # it may have just arrived
            path.unlink(missing_ok=True)
        return None

    def find_by_key(self, key: str) -> Path | None:
        """Return the file whose hash was remembered under a key."""
        digest = self.recall(key)
        return self.find(digest.decode()) if digest else None

    def put(self, chunks: Iterable[bytes], hashes: dict[str, str], source: str) -> Path:
        """Keep a stream under its SHA-256, unless it contradicts one of `hashes`."""
        known = hashes.keys() & {"md5", "sha1", "sha224", "sha384", "sha512"}
        sums = {name: hashlib.new(name) for name in {"sha256", *known}}
        temporary = files.partial(self.root / "files" / "new")
        try:
            with files.writing(temporary.parent), temporary.open("wb") as file:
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
        """Return the folder of this key, calling `make` to fill it if it is absent or damaged."""
        path = self.root / "trees" / key
        self.touch(path)
        if not manifest.is_sound(path):
            with self.lock(key):
                if not manifest.is_sound(path):
                    temporary = files.make_dirs(files.partial(path))
                    try:
                        make(temporary)
                        _open_up(temporary)
                        _discard(path)
                        manifest.write(temporary, path)
                        temporary.rename(path)
                    finally:
                        files.remove(temporary)
        return path

    def compiles(self, key: str) -> Path:
        """The folder that keeps the compiles of one of the user's own projects."""
        self.touch(path := self.root / "compiles" / key)
        return path

    def damaged_trees(self) -> Iterator[Path]:
        """List the trees that are no longer as they were made."""
        for path in sorted(self.root.glob("trees/*")):
            if manifest.path_of(path).exists() and not manifest.is_sound(path):
                with self.lock(path.name):  # it may have been in the making
                    is_damaged = path.is_dir() and not manifest.is_sound(path)
                if is_damaged:
                    yield path

    def discard_tree(self, path: Path) -> None:
        """Delete a damaged tree, which is made again when it is next needed."""
        with self.lock(path.name):
            if not manifest.is_sound(path):
                _discard(path)

    def lock(self, key: str) -> contextlib.AbstractContextManager[bool]:
        return files.locked(self.root / "locks" / key)

    @contextlib.contextmanager
    def temporary_tree(self, make: Callable[[Path], None]) -> Iterator[Path]:
        """Make a tree for one use. Being here, it can hold hard links to other trees."""
        path = files.make_dirs(files.partial(self.root / "trees" / "new"))
        try:
            make(path)
            _open_up(path)
            yield path
        finally:
            files.remove(path)

    def touch(self, path: Path) -> None:
        """Mark an entry as used now, if it exists. `trim` cannot remove it at the same moment."""
        with files.locked(self._trim_lock, shared=True), contextlib.suppress(OSError):
            os.utime(path)

    @contextlib.contextmanager
    def in_use(self) -> Iterator[None]:
        """Keep every process from trimming the entries that are used from now until leaving."""
        marker = self.root / "locks" / "in-use" / secrets.token_hex(8)
        with contextlib.ExitStack() as held:
            with files.locked(self._trim_lock, shared=True):
                held.enter_context(files.locked(marker))
            held.callback(marker.unlink, missing_ok=True)
            yield

    def in_use_since(self) -> float:
        """Say when the oldest work that is still going on began; infinity if there is none."""
        with files.locked(self._trim_lock):
            return self._oldest_use()

    def _oldest_use(self) -> float:
        starts = [math.inf]
        for marker in self.root.glob("locks/in-use/*"):
            with files.locked(marker, wait=False) as abandoned, contextlib.suppress(OSError):
                if abandoned:
                    marker.unlink()
                else:
                    starts.append(marker.stat().st_mtime)
        return min(starts)

    def trim(self, limit: int) -> int:
        """Drop the least recently used entries down to `limit`. Returns the bytes freed."""
        entries = []
        for pattern in ("files/*/*", "files/.*", "trees/*", "pages/*", "compiles/*"):
            for path in self.root.glob(pattern):
                if path.suffix == manifest.SUFFIX:  # it goes with its tree
                    continue
                with contextlib.suppress(FileNotFoundError):
                    entries.append((path.stat().st_mtime, files.disk_usage(path), path))
        total, freed = sum(length for _, length, _ in entries), 0
        for used, length, path in sorted(entries):
            abandoned = path.suffix == ".partial" and time.time() - used > 86400
            if (abandoned or total - freed > limit) and self._drop(path):
                freed += length
        return freed

    def forget(self, digest: str) -> None:
        """Drop a file, and any trees that it was unpacked into."""
        self.path(digest).unlink(missing_ok=True)
        if unpacked := list(self.root.glob(f"trees/wheel-{digest[:20]}-*")):
            for tree in (*unpacked, *self.root.glob("trees/env-*")):  # these link to it
                if tree.is_dir():
                    self._drop(tree)

    def _drop(self, path: Path) -> bool:
        """Remove an entry, unless work that is going on has used it."""
        with files.locked(self._trim_lock):
            try:
                if path.stat().st_mtime >= self._oldest_use():
                    return False
                # Renamed first, so that half a tree is never taken for a whole one.
                unwanted = path.rename(files.partial(path))
                manifest.path_of(path).unlink(missing_ok=True)
            except FileNotFoundError:
                return False
        files.remove(unwanted)
        return True


def _discard(tree: Path) -> None:
    manifest.path_of(tree).unlink(missing_ok=True)
    files.remove(tree)


def _open_up(root: Path | str) -> None:
    """Make a tree readable by a container's user."""
    for entry in os.scandir(root):
        if not entry.is_symlink():
            mode = stat.S_IMODE(entry.stat().st_mode)
            if mode not in (0o444, wanted := 0o755 if mode & 0o100 else 0o644):
                os.chmod(entry, wanted)
            if entry.is_dir():
                _open_up(entry.path)
