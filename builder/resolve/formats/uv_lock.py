"""uv.lock: a graph of packages for every platform, which is walked for each target."""

import functools
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from packaging.markers import Marker

from builder.errors import UsageError
from builder.model.target import Target, shipped_targets
from builder.resolve import own_projects
from builder.resolve.formats import pyproject
from builder.resolve.formats.locked import LockedPackage, holds
from builder.resolve.lines import LockScope, Requirements, Selection, normalised

VERSION = 1
Table = dict[str, Any]


def read(data: Table, path: Path, selection: Selection) -> Requirements:
    if int(data["version"]) != VERSION:
        raise UsageError(
            f"{path} has version {data['version']!r}, and builder reads version {VERSION}.",
            "Export it with `uv export -o requirements.txt`, and give that file.",
        )
    environments = tuple(map(Marker, data.get("supported-markers", ())))
    found = Requirements(scopes=[LockScope(path, data["requires-python"], environments)])
    graph = _Graph(data)
    found.known_extras, found.known_groups = graph.extras(), graph.groups()
    defaults = pyproject.beside(path).get("tool", {}).get("uv", {}).get("default-groups", ["dev"])
    groups = selection.groups_with(found.known_groups if defaults == "all" else defaults)

    @functools.cache
    def reached(target: Target) -> set[int]:
        return graph.walk(target, selection.extras, groups)

    def is_wanted(number: int, target: Target) -> bool:
        return number in reached(target)

    for target in shipped_targets().values():
        reached(target)  # so that a malformed graph is reported now, with the file's name
    for number, package in enumerate(graph.packages):
        locked = LockedPackage(found, path, package["name"], functools.partial(is_wanted, number))
        if number not in graph.roots:
            _add(locked, package)
        elif folder := _folder(package):
            if own_projects.is_project(path.parent / folder):
                locked.as_folder(folder, selection.extras)
            else:
                found.warnings.append(f"{path}: {package['name']} itself is not beside it.")
    return found


def _folder(package: Table) -> str | None:
    source: dict[str, str] = package["source"]
    return source.get("editable") or source.get("directory")


def _add(locked: LockedPackage, package: Table) -> None:
    source = package["source"]
    listed = (package.get("sdist", {}), *package.get("wheels", ()))
    hashes = [file["hash"] for file in listed if "hash" in file]
    if "registry" in source:
        locked.as_release(package["version"], hashes)
    elif folder := _folder(package):
        locked.as_folder(folder)
    elif "git" in source:
        parts = urlsplit(source["git"])
        subdirectory = dict(parse_qsl(parts.query)).get("subdirectory")
        locked.as_git(parts._replace(query="", fragment="").geturl(), parts.fragment, subdirectory)
    elif "path" in source:
        locked.as_file(source["path"], hashes)
    elif "virtual" not in source:  # that has dependencies, and nothing to install
        locked.as_unusable("an address of its own")


class _Graph:
    """The packages of a lock, each known by its place in the list."""

    def __init__(self, data: Table) -> None:
        self.packages: list[Table] = data.get("package", [])
        self._manifest: Table = data.get("manifest", {})
        self._by_name: dict[str, list[int]] = defaultdict(list)
        for number, package in enumerate(self.packages):
            self._by_name[package["name"]].append(number)
        # The project beside the lock. A workspace that has none stands for all of its members.
        self.roots = [
            number
            for number, package in enumerate(self.packages)
            if "." in (_folder(package), package["source"].get("virtual"))
        ]
        if not self.roots:
            members = self._manifest.get("members", ())
            self.roots = [number for name in members for number in self._by_name[name]]

    def extras(self) -> set[str]:
        return self._names("optional-dependencies", "provides-extras")

    def groups(self) -> set[str]:
        shared = self._manifest.get("dependency-groups", {})
        return self._names("dev-dependencies", "requires-dev") | normalised(shared)

    def _names(self, resolved: str, declared: str) -> set[str]:
        """List the roots' extras or groups. An empty one is only in their metadata."""
        return {
            name
            for root in (self.packages[number] for number in self.roots)
            for name in (*root.get(resolved, ()), *root.get("metadata", {}).get(declared, ()))
        }

    def walk(self, target: Target, extras: frozenset[str], groups: frozenset[str]) -> set[int]:
        """Find the packages that the roots need on a target, the roots among them."""
        switches = set(self._switches(extras, groups))
        edges = list(self._first_edges(extras, groups))
        seen: set[tuple[int, str | None]] = set()  # a package, and one of its extras or None
        while edges:
            edge = edges.pop()
            if not holds(edge.get("marker"), target, switches):
                continue
            number = self._end_of(edge, target, switches)
            package = self.packages[number]
            for extra in (None, *edge.get("extra", ()), *edge.get("extras", ())):
                if (number, extra) not in seen:
                    seen.add((number, extra))
                    optional = package.get("optional-dependencies", {})
                    edges += optional.get(extra, ()) if extra else package.get("dependencies", ())
        return {number for number, _ in seen}

    def _first_edges(self, extras: frozenset[str], groups: frozenset[str]) -> Iterator[Table]:
        tables = [self._manifest.get("dependency-groups", {})]
        for root in (self.packages[number] for number in self.roots):
            yield {"name": root["name"], "source": root["source"], "extra": extras}
            tables.append(root.get("dev-dependencies", {}))
        for table in tables:
            for group in groups:
                yield from table.get(group, ())
        yield from self._manifest.get("requirements", ())  # of a script

    def _switches(self, extras: frozenset[str], groups: frozenset[str]) -> Iterator[str]:
        """Name the selection as uv's markers do where extras or groups conflict."""
        for name in (self.packages[number]["name"] for number in self.roots):
            yield f"project-{len(name)}-{name}"
            yield from (f"extra-{len(name)}-{name}-{extra}" for extra in extras)
            yield from (f"group-{len(name)}-{name}-{group}" for group in groups)

    def _end_of(self, edge: Table, target: Target, switches: set[str]) -> int:
        """Find the package that an edge means. It says more than the name only if it has to."""
        stated = edge.keys() & {"version", "source"}
        fitting = [
            number
            for number in self._by_name[edge["name"]]
            if all(self.packages[number].get(key) == edge[key] for key in stated)
        ]
        if not fitting:
            raise ValueError(f"it names {edge['name']}, and does not lock it")
        for number in fitting[1:]:
            forks = self.packages[number].get("resolution-markers", ())
            if any(holds(fork, target, switches) for fork in forks):
                return number
        return fitting[0]
