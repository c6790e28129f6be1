"""pylock.toml (PEP 751)."""

import dataclasses
import functools
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote, urlsplit

from packaging.markers import Marker
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from builder.errors import UsageError
from builder.model import Target
from builder.resolve.formats import project_tables, tool_sources
from builder.resolve.formats.locked import ListedFile, LockedPackage, LockFile
from builder.resolve.lines import LockScope, Requirements, Selection, normalised

if TYPE_CHECKING:
    from packaging.pylock import Package, Pylock

_COMMANDS = {"pip": "pip lock", "uv": "uv export -o pylock.toml", "pdm": "pdm export -f pylock"}


def read(
    data: dict[str, Any], path: Path, selection: Selection, scope: LockScope | None = None
) -> Requirements:
    """Read a lock. `scope` is that of the lock which this one was exported from."""
    from packaging.pylock import Pylock, PylockValidationError

    try:
        lock = Pylock.from_dict(data)
    except PylockValidationError as error:
        raise UsageError(f"{path} is not a valid pylock: {error}.", "Regenerate it.") from None
    groups = selection.groups_with(lock.default_groups or ())
    whole = LockFile(path, scope or _scope_of(lock, path), selection)
    whole.found.known_extras |= set(lock.extras or ())
    whole.found.known_groups |= normalised(lock.dependency_groups or ())
    whole.found.known_groups |= normalised(lock.default_groups or ())

    def applies(marker: Marker | None, target: Target) -> bool:
        return target.applies(marker, groups=groups, extras=selection.extras)

    for package in lock.packages:
        condition = functools.partial(applies, package.marker)
        _add(LockedPackage(whole, package.name, condition), package, path.parent)
    return whole.found


def _scope_of(lock: "Pylock", path: Path) -> LockScope:
    tables = project_tables.read_project(path.parent)
    uv = tables.get("tool", {}).get("uv", {})
    # uv can be told to leave a requirement out, and a pylock does not say so.
    left_out = [*uv.get("exclude-dependencies", ()), *uv.get("override-dependencies", ())]
    names = [Requirement(one).name for one in left_out if isinstance(one, str)]
    names += [package.name for package in lock.packages]
    command = _COMMANDS.get(lock.created_by, lock.created_by)
    python, environments = str(lock.requires_python or ""), tuple(lock.environments or ())
    scope = LockScope(
        path, python, normalised(names), command, environments, lists_every_file=False
    )
    if path.name != "pylock.toml":  # one with a name of its own is for something else, such as docs
        return scope
    # uv does not list a folder that is not to be installed.
    placed = tool_sources.placed_names(tables)
    stated = map(Requirement, tables.get("project", {}).get("dependencies", ()))
    required = tuple(one for one in stated if canonicalize_name(one.name) not in placed)
    is_the_projects = not scope.names.isdisjoint(normalised(one.name for one in required))
    return dataclasses.replace(scope, required=required) if is_the_projects else scope


def _add(locked: LockedPackage, package: "Package", beside: Path) -> None:
    if folder := package.directory:
        locked.as_folder(f"{folder.path}/{folder.subdirectory or ''}")
    elif (vcs := package.vcs) and vcs.type == "git" and vcs.url:
        locked.as_git(vcs.url, vcs.commit_id, vcs.subdirectory)
    elif (archive := package.archive) and archive.path:
        locked.as_file(package.version, archive.path, _hashes(archive.hashes))
    elif package.is_direct or package.version is None:
        locked.as_unusable("an address of its own")
    else:
        listed = []
        for file in filter(None, (package.sdist, *(package.wheels or ()))):
            url = file.url or (beside / (file.path or "")).resolve().as_uri()
            name = file.name or unquote(urlsplit(url).path.rpartition("/")[2])
            listed.append(ListedFile(name, _hashes(file.hashes), url))
        locked.as_release(package.version, listed, package.index)


def _hashes(table: Mapping[str, str]) -> list[str]:
    return [f"{algorithm}:{digest}" for algorithm, digest in table.items()]
