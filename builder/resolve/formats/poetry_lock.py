"""poetry.lock. From version 2.1 each package says when it is wanted; older locks are walked."""

import functools
import hashlib
import json
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from packaging.utils import canonicalize_name
from packaging.version import Version

from builder.errors import UsageError
from builder.model import Target, shipped_targets
from builder.model.indexes import UPSTREAM
from builder.resolve.formats import project_tables, tool_indexes
from builder.resolve.formats.locked import ListedFile, LockedPackage, LockFile, holds
from builder.resolve.lines import LockScope, OwnProject, Requirements, Selection, normalised, stale

MAIN = "main"
COMMAND = "poetry lock"
Table = dict[str, Any]


def read(data: Table, path: Path, selection: Selection) -> Requirements:
    metadata, packages = data["metadata"], data.get("package", [])
    project = project_tables.read_project(path.parent)
    version, tool = Version(metadata.get("lock-version", "1")), project.get("tool", {})
    if version.major > 2:
        raise UsageError(
            f"{path} has version {version}, and builder reads versions 1 and 2.",
            "Export it with `poetry export -o requirements.txt`, and give that file.",
        )
    poetry, groups = tool.get("poetry", {}), selection.groups | {MAIN}
    is_marked = version >= Version("2.1")
    if not (is_marked or "dependencies" in poetry):
        raise UsageError(
            f"{path} has version {version}, which needs its pyproject.toml beside it.",
            "Put that there, or lock again with Poetry 2.",
        )
    if project and metadata.get("content-hash") not in (None, *_content_hashes(project)):
        raise stale(path, "pyproject.toml has changed since", COMMAND)
    pythons = metadata["python-versions"]
    scope = LockScope(
        path,
        pythons,
        normalised(one["name"] for one in packages),
        COMMAND,
        accepts=lambda target, text: _allows(text, target.python_version),
    )
    whole = LockFile(path, scope, selection)
    found = whole.found
    tool_indexes.add_indexes(found, path.parent)  # for logins, and for build requirements
    found.known_extras |= normalised(data.get("extras", ()))
    found.known_groups |= normalised([*_groups_of(poetry), *project.get("dependency-groups", ())])
    found.known_groups |= normalised(name for one in packages for name in one.get("groups", ()))

    @functools.cache
    def reached(target: Target) -> set[int]:
        if is_marked:
            return set(_marked(packages, target, selection.extras, groups))
        return _walk(packages, poetry, target, selection.extras, groups)

    def is_wanted(number: int, target: Target) -> bool:
        return number in reached(target)

    # So that a malformed file is reported now, with its name.
    _allows(pythons, "3")
    for target in shipped_targets().values():
        reached(target)
    for number, package in enumerate(packages):
        locked = LockedPackage(whole, package["name"], functools.partial(is_wanted, number))
        listed = package.get("files") or metadata.get("files", {}).get(package["name"], ())
        _add(locked, package, [ListedFile(file["file"], [file["hash"]]) for file in listed])
    name = project.get("project", {}).get("name") or poetry.get("name")
    if name and poetry.get("package-mode", True):
        place, name = path.parent.resolve(), canonicalize_name(name)
        found.projects.append(OwnProject(place, str(path), name, selection.extras, lock=scope))
    return found


def _content_hashes(tables: Table) -> Iterator[str]:
    """Hash what a pyproject.toml says about dependencies, in each way that a Poetry has done it."""

    def stated(table: Table, *keys: str) -> Table:
        return {key: table[key] for key in keys if key in table}

    poetry = tables.get("tool", {}).get("poetry", {})
    first_keys = ("dependencies", "dev-dependencies", "extras", "source")
    own = stated(poetry, *first_keys, "group")
    project = stated(
        tables.get("project", {}), "dependencies", "optional-dependencies", "requires-python"
    )
    standard = {"project": project, "dependency-groups": tables.get("dependency-groups")}
    forms = [{key: value for key, value in standard.items() if value}]
    forms.append(stated(forms[0], "project"))  # before Poetry read dependency groups
    contents = [form | {"tool": {"poetry": own}} for form in forms if form]
    if not project or "dependencies" in poetry:  # Poetry 1 knew nothing but its own table
        contents.append(dict.fromkeys(first_keys) | own)
    for content in contents:
        yield hashlib.sha256(json.dumps(content, sort_keys=True, default=str).encode()).hexdigest()


def _add(locked: LockedPackage, package: Table, listed: list[ListedFile]) -> None:
    source = package.get("source", {})
    match source.get("type"):
        case "directory":
            locked.as_folder(source["url"])
        case "git":
            commit = source.get("resolved_reference") or source["reference"]
            locked.as_git(source["url"], commit, source.get("subdirectory"))
        case "file":
            hashes = (digest for file in listed for digest in file.hashes)
            locked.as_file(package["version"], source["url"], hashes)
        case "url":
            locked.as_unusable("an address of its own")
        case _:
            locked.as_release(package["version"], listed, source.get("url", UPSTREAM))


def _marked(
    packages: list[Table], target: Target, extras: frozenset[str], groups: frozenset[str]
) -> Iterator[int]:
    for number, package in enumerate(packages):
        markers = package.get("markers")  # one for all groups, or a table by group
        for group in package["groups"]:
            marker = markers.get(group) if isinstance(markers, dict) else markers
            if canonicalize_name(group) in groups and holds(marker, target, extras):
                yield number


def _groups_of(poetry: Table) -> dict[str, Table]:
    """Map each group of a [tool.poetry] table to its dependencies."""
    groups: dict[str, Table] = {MAIN: poetry.get("dependencies", {})}
    if "dev-dependencies" in poetry:
        groups["dev"] = poetry["dev-dependencies"]
    for name, table in poetry.get("group", {}).items():
        name = canonicalize_name(name)
        groups[name] = groups.get(name, {}) | table.get("dependencies", {})
    return groups


def _walk(
    packages: list[Table],
    poetry: Table,
    target: Target,
    extras: frozenset[str],
    groups: frozenset[str],
) -> set[int]:
    """Follow the project's dependencies through a lock from before version 2.1."""
    by_name: dict[str, list[int]] = defaultdict(list)
    for number, package in enumerate(packages):
        if _allows(package.get("python-versions", "*"), target.python_version):
            by_name[canonicalize_name(package["name"])].append(number)
    pending = [
        ({"dependencies": listed, "extras": poetry.get("extras", {})}, extras)
        for group, listed in _groups_of(poetry).items()
        if group in groups
    ]
    seen: set[tuple[int, frozenset[str]]] = set()
    while pending:
        for name, wanted in _dependencies(*pending.pop(), target):
            versions = {number: packages[number]["version"] for number in by_name[name]}
            fitting = [n for n in versions if _allows(wanted.get("version", "*"), versions[n])]
            if fitting:
                number = max(fitting, key=lambda n: Version(versions[n]))
                its_extras = normalised(wanted.get("extras", ()))
                if (number, its_extras) not in seen:
                    seen.add((number, its_extras))
                    pending.append((packages[number], its_extras))
    return {number for number, _ in seen}


def _dependencies(
    package: Table, extras: frozenset[str], target: Target
) -> Iterator[tuple[str, Table]]:
    """List what a package with these extras needs on a target."""
    switched_on = {
        canonicalize_name(text.replace("[", " ").split()[0])  # as in `PySocks (>=1.5.6)`
        for extra, listed in package.get("extras", {}).items()
        if canonicalize_name(extra) in extras
        for text in listed
    }
    for written, value in package.get("dependencies", {}).items():
        name = canonicalize_name(written)
        for one in value if isinstance(value, list) else [value]:
            wanted = {"version": one} if isinstance(one, str) else one
            if (
                (name in switched_on or not wanted.get("optional"))
                and holds(wanted.get("markers"), target, extras)
                and _allows(wanted.get("python", "*"), target.python_version)
                and wanted.get("platform", "linux") == "linux"
            ):
                yield name, wanted


def _allows(constraint: str, version: str) -> bool:
    """Apply a constraint in Poetry's own syntax, such as `^3.9 || ~2.7`."""
    from poetry.core.constraints import version as poetry

    plain = constraint.replace("(", "").replace(")", "")  # Poetry 1.1 wrote some in brackets
    return poetry.parse_constraint(plain).allows(poetry.Version.parse(version))
