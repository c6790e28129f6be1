"""File handling shared by every layer: atomic writes, links, locks and hashes."""

import contextlib
import errno
import fcntl
import hashlib
import mmap
import os
import re
import secrets
import shutil
import tomllib
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import IO, Any

from builder.errors import UsageError
from builder.text import decode, size

MAX_INPUT = 16 << 20
PARTIAL = f".{'[0-9a-f]' * 12}.partial"  # matches the names that `partial` gives


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def has_hash(path: Path, allowed: Collection[str]) -> bool:
    """Whether a file has one of some hashes, which are written like `sha256:...`."""
    for algorithm in {text.partition(":")[0] for text in allowed}:
        with path.open("rb") as file:
            if f"{algorithm}:{hashlib.file_digest(file, algorithm).hexdigest()}" in allowed:
                return True
    return False


def is_intact(path: Path, digest: str) -> bool:
    """Whether a file is there and has this SHA-256."""
    return path.is_file() and sha256(path) == digest


def chunks(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        while chunk := file.read(1 << 20):
            yield chunk


def contains(path: Path, pattern: re.Pattern[bytes]) -> bool:
    """Whether a file is there and has a match, however large it is."""
    if not (path.is_file() and path.stat().st_size):
        return False
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        return pattern.search(data) is not None


def by_hash(root: Path, digest: str) -> Path:
    """The place of a file in a folder that is laid out by hash."""
    return root / digest[:2] / digest


def make_dirs(path: Path) -> Path:
    """Make a folder that all can read, whatever the umask, as containers and web servers must."""
    if not path.is_dir():
        make_dirs(path.parent)
        with contextlib.suppress(FileExistsError):
            path.mkdir()
            path.chmod(0o755)
    return path


def partial(path: Path) -> Path:
    """A hidden, unused name beside `path`, for a file that is not whole yet."""
    return make_dirs(path.parent) / f".{secrets.token_hex(6)}.partial"


@contextlib.contextmanager
def writing(path: Path) -> Iterator[None]:
    """Name the path in the error of a full disk, as `write` and `close` do not."""
    try:
        yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT) and error.filename is None:
            error.filename = str(path)
        raise


@contextlib.contextmanager
def replacing(path: Path, *, durable: bool = False) -> Iterator[IO[bytes]]:
    """Write a file atomically: readers see the old one or the whole new one."""
    temporary = partial(path)
    try:
        with writing(path), temporary.open("wb") as file:
            yield file
        temporary.chmod(0o644)
        if durable:
            sync(temporary)
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def write(path: Path, data: bytes | str, *, durable: bool = False) -> None:
    with replacing(path, durable=durable) as file:
        file.write(data.encode() if isinstance(data, str) else data)


def sync(path: Path) -> None:
    """Flush a file or a folder to the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def link(source: Path, destination: Path) -> None:
    """Put a file at a second path atomically; a copy where hard links are not possible."""
    if destination.exists() and destination.samefile(source):
        return
    temporary = partial(destination)
    try:
        try:
            os.link(source, temporary)
        except OSError:
            shutil.copy(source, temporary)
        temporary.replace(destination)
    finally:
        temporary.unlink(missing_ok=True)


def link_tree(tree: Path, root: Path) -> None:
    """Put each file of a tree at the same place below `root` too."""
    for folder, _, names in os.walk(tree):
        destination = root / os.path.relpath(folder, tree)
        if names:
            make_dirs(destination)
        for name in names:
            try:
                os.link(f"{folder}/{name}", f"{destination}/{name}")
            except OSError:  # an earlier tree has it too, or this is another file system
                link(Path(folder, name), destination / name)


def remove(path: Path) -> None:
    """Delete a file or a tree, if it is there."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)


def delete_below(path: Path, root: Path) -> None:
    """Delete a file, and the folders that this leaves empty: their names may be private too."""
    path.unlink(missing_ok=True)
    with contextlib.suppress(OSError):
        for folder in path.relative_to(root).parents[:-1]:
            (root / folder).rmdir()


def is_disk_full(path: Path) -> bool:
    """Whether the disk of an existing path has no room for even a few pages."""
    return shutil.disk_usage(path).free < 128 << 10


def disk_usage(path: Path) -> int:
    total = 0
    for item in path.rglob("*") if path.is_dir() else [path]:
        with contextlib.suppress(FileNotFoundError):
            total += item.lstat().st_size
    return total


@contextlib.contextmanager
def locked(path: Path, *, wait: bool = True, shared: bool = False) -> Iterator[bool]:
    """Exclude other threads and processes. Yields False if `wait` is off and it is taken."""
    make_dirs(path.parent)
    with path.open("a") as file:
        mode = fcntl.LOCK_SH if shared else fcntl.LOCK_EX
        try:
            fcntl.flock(file, mode if wait else mode | fcntl.LOCK_NB)
            held = True
        except BlockingIOError:
            held = False
        yield held


def read_text(path: Path, limit: int = MAX_INPUT) -> str:
    """Read a file that a person wrote."""
    return decode(read_input(path, limit))


def read_input(path: Path, limit: int = MAX_INPUT) -> bytes:
    """Read the bytes of a file that a person named."""
    try:
        with path.open("rb") as file:
            data = file.read(limit + 1)
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.", "Check the path.") from None
    if len(data) > limit:
        raise UsageError(f"{path} is over the limit of {size(limit)}.", "Check the path.")
    return data


def read_toml(path: Path) -> dict[str, Any]:
    """Read a TOML file that a person wrote."""
    try:
        table = tomllib.loads(read_text(path))
    except (ValueError, RecursionError) as error:
        raise UsageError(
            f"{path} is not valid TOML: {error}.", 'Correct it; text needs "straight quotes".'
        ) from None
    if "\N{REPLACEMENT CHARACTER}" in str(table):  # in a comment it would do no harm
        raise UsageError(f"{path} has a value that is not UTF-8.", "Save the file as UTF-8.")
    return table
