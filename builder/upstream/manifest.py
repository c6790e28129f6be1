"""The list of a cached tree's files, by which damage to it is noticed."""

import json
import os
from pathlib import Path

from builder import files

SUFFIX = ".manifest"


def path_of(tree: Path) -> Path:
    """It is beside the tree, since containers see all that is inside."""
    return tree.with_name(tree.name + SUFFIX)


def write(made: Path, tree: Path) -> None:
    """Describe the files of `made`, which is about to be renamed to `tree`."""
    listed = {}
    for path in made.rglob("*"):
        status = path.lstat()
        digest = files.sha256(path) if path.is_file() and not path.is_symlink() else None
        listed[str(path.relative_to(made))] = status.st_size, status.st_mtime_ns, digest
    files.write(path_of(tree), json.dumps(listed))


def is_sound(tree: Path) -> bool:
    """Whether a tree has all its files as they were. Only one whose time has changed is read."""
    try:
        for name, (size, modified, digest) in json.loads(path_of(tree).read_bytes()).items():
            status = os.lstat(f"{tree}/{name}")
            if digest and status.st_size != size:
                return False
            if digest and status.st_mtime_ns != modified and files.sha256(tree / name) != digest:
                return False
    except (OSError, ValueError):
        return False
    return tree.is_dir()
