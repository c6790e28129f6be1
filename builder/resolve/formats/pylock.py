"""pylock.toml (PEP 751)."""

import functools
from pathlib import Path
from typing import TYPE_CHECKING, Any

from packaging.markers import Marker

from builder.errors import UsageError
from builder.model.target import ARCH, Target, shipped_targets
from builder.resolve.formats.locked import LockedPackage
from builder.resolve.lines import LockScope, Requirements, Selection, normalised

if TYPE_CHECKING:
    from packaging.pylock import PackageWheel


def read(data: dict[str, Any], path: Path, selection: Selection) -> Requirements:
    from packaging.pylock import Pylock, PylockValidationError

    try:
        lock = Pylock.from_dict(data)
    except PylockValidationError as error:
        raise UsageError(f"{path} is not a valid pylock: {error}.", "Regenerate it.") from None
    groups = selection.groups_with(lock.default_groups or ())
    found = Requirements(
        scopes=[LockScope(path, str(lock.requires_python or ""), tuple(lock.environments or ()))],
        known_extras=set(lock.extras or ()),
        known_groups=set(
            normalised([*(lock.dependency_groups or ()), *(lock.default_groups or ())])
        ),
    )

    def applies(marker: Marker | None, target: Target) -> bool:
        return target.applies(marker, groups=groups, extras=selection.extras)

    for package in lock.packages:
        locked = LockedPackage(
            found, path, package.name, functools.partial(applies, package.marker)
        )
        hashes = [
            f"{algorithm}:{digest}"
            for file in (package.archive, package.sdist, *(package.wheels or ()))
            if file
            for algorithm, digest in file.hashes.items()
        ]
        if folder := package.directory:
            locked.as_folder(f"{folder.path}/{folder.subdirectory or ''}")
        elif (vcs := package.vcs) and vcs.type == "git" and vcs.url:
            locked.as_git(vcs.url, vcs.commit_id, vcs.subdirectory)
        elif package.archive and package.archive.path:
            locked.as_file(package.archive.path, hashes)
        elif package.is_direct or package.version is None:
            locked.as_unusable("an address of its own")
        elif package.sdist or any(map(_may_suit, package.wheels or ())):
            locked.as_release(package.version, hashes)
        else:  # `pip lock` lists only the wheel for the machine that it ran on
            locked.as_release(package.version, ())
            if any(applies(package.marker, target) for target in shipped_targets().values()):
                found.warnings.append(
                    f"{path} has no hash of an sdist of {package.name} {package.version}, "
                    "so that release is taken unchecked."
                )
    return found


def _may_suit(wheel: "PackageWheel") -> bool:
    filename = wheel.name or wheel.path or wheel.url or ""
    return "-any.whl" in filename or f"_{ARCH.machine}." in filename
