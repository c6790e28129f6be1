"""Compares a uv.lock with the pyproject.toml files that it was made from.

`uv lock --check` cannot be asked: it wants the network and the project's Python, and may run the
project's code. A lock states what each project required, which is enough.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

from packaging.markers import Marker
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from builder.model.target import Target
from builder.resolve.formats import tool_sources
from builder.resolve.formats.locked import every_system
from builder.resolve.formats.pyproject import group_lines
from builder.resolve.lines import normalised, stale

COMMAND = "uv lock"
Table = dict[str, Any]
_PLACES = {"directory", "editable", "git", "path", "url", "virtual"}


class _Terms(NamedTuple):
    """How the requirements of one lock are compared."""

    systems: Sequence[Target]  # on which their markers must agree
    placed: set[str]  # the projects that are from no index, of which uv keeps no specifier


def folder_of(package: Table) -> str | None:
    """The folder of a locked package that is a project, whether or not it is to be installed."""
    source: dict[str, str] = package["source"]
    return source.get("editable") or source.get("directory") or source.get("virtual")


def check(data: Table, path: Path) -> None:
    """Raise UsageError if the lock is not that of the projects as they are now."""
    root, python = path.parent, data["requires-python"]
    terms = _Terms(
        systems=[system for system in every_system() if system.accepts(python)],
        placed={one["name"] for one in data.get("package", []) if "registry" not in one["source"]},
    )
    if change := _workspace_change(data, root, terms):
        raise stale(path, f"{root / 'pyproject.toml'} has changed {change}", COMMAND)
    for package in data.get("package", []):
        folder = folder_of(package)
        if folder and (change := _project_change(package, root / folder, terms)):
            raise stale(path, f"{root / folder / 'pyproject.toml'} has changed {change}", COMMAND)


def _workspace_change(data: Table, root: Path, terms: _Terms) -> str | None:
    tables, manifest = tool_sources.read_project(root), data.get("manifest", {})
    locked = {
        (root / folder).resolve() for one in data.get("package", ()) if (folder := folder_of(one))
    }
    if not locked >= set(tool_sources.workspace_members(root)):
        return "its members"
    uv = tables.get("tool", {}).get("uv", {})
    for setting, key in (("override", "overrides"), ("constraint", "constraints")):
        stated = uv.get(f"{setting}-dependencies", [])
        is_plain = all(isinstance(one, str) for one in stated)  # else it is for one package only
        if is_plain and _difference({"": stated}, {"": manifest.get(key, [])}, terms):
            return f"its {key}"
    stated, excludes = uv.get("exclude-dependencies", []), manifest.get("excludes", [])
    is_plain = all(isinstance(one, str) for one in (*stated, *excludes))
    if is_plain and normalised(stated) != normalised(excludes):
        return "what it excludes"
    if "project" not in tables:
        return _difference(_groups_of(tables), manifest.get("dependency-groups", {}), terms)
    return None


def _project_change(package: Table, folder: Path, terms: _Terms) -> str | None:
    tables, metadata = tool_sources.read_project(folder), package.get("metadata", {})
    project = tables.get("project")
    if project is None or ("metadata" not in package and "dependencies" in package):
        return None  # only its backend knows, or a uv before 0.3 did not write it down
    stated, locked = _groups_of(tables), dict(metadata.get("requires-dev", {}))
    is_poetrys = "poetry" in tables.get("tool", {}) and "dependencies" not in project
    if not is_poetrys and {"dependencies", "optional-dependencies"}.isdisjoint(
        project.get("dynamic", ())
    ):
        optional = project.get("optional-dependencies", {})
        stated[""] = [*project.get("dependencies", ())]
        locked[""] = metadata.get("requires-dist", [])
        stated[""] += [_under_extra(text, name) for name in optional for text in optional[name]]
    return _difference(stated, locked, terms, package["name"]) or _source_change(folder, locked)


def _groups_of(tables: Table) -> dict[str, list[str]]:
    groups = tables.get("dependency-groups", {})
    found = {str(canonicalize_name(name)): group_lines(groups, name) for name in groups}
    if older := tables.get("tool", {}).get("uv", {}).get("dev-dependencies"):
        found["dev"] = [*found.get("dev", ()), *older]
    return found


def _under_extra(text: str, extra: str) -> str:
    requirement = Requirement(text)
    own = f"({requirement.marker}) and " if requirement.marker else ""
    requirement.marker = Marker(f"{own}extra == '{canonicalize_name(extra)}'")
    return str(requirement)


def _difference(
    stated: Mapping[str, Sequence[str]],
    locked: Mapping[str, Sequence[Table]],
    terms: _Terms,
    own_name: str = "",
) -> str | None:
    """Name a requirement that differs. Each side has a list for each group, and one for none."""
    for group in stated.keys() | locked.keys():
        sides = (
            [Requirement(text) for text in stated.get(group, ())],
            [_as_requirement(entry) for entry in locked.get(group, ())],
        )
        # Some versions of uv write out an extra that names another, so then only their sum counts.
        by_extra = all(canonicalize_name(one.name) != own_name for one in sides[0])
        now, then = (
            {
                meaning
                for one in side
                if canonicalize_name(one.name) != own_name
                for meaning in _meanings(one, terms, by_extra)
            }
            for side in sides
        )
        if now != then:
            return f"its requirement on {min(str(meaning[0]) for meaning in now ^ then)}"
    return None


def _as_requirement(entry: Table) -> Requirement:
    extras = ",".join(entry.get("extras", ()))
    marker = f"; {entry['marker']}" if "marker" in entry else ""
    return Requirement(f"{entry['name']}[{extras}]{entry.get('specifier', '')}{marker}")


def _meanings(
    requirement: Requirement, terms: _Terms, by_extra: bool
) -> Iterator[tuple[object, ...]]:
    """Spell out what a requirement asks for on each system, since uv rewrites its marker."""
    name, marker = canonicalize_name(requirement.name), requirement.marker
    specifier = SpecifierSet() if name in terms.placed else requirement.specifier
    yield (name,)
    for extra in re.findall(r"""extra == ["']([^"']+)""", str(marker)) or [""]:
        for number, system in enumerate(terms.systems):
            if system.applies(marker, extra):
                under = canonicalize_name(extra) if by_extra else bool(extra)
                yield name, normalised(requirement.extras), specifier, under, number


def _source_change(folder: Path, locked: Mapping[str, Sequence[Table]]) -> str | None:
    """Name a requirement whose source in [tool.uv.sources] the lock does not have."""
    uv = tool_sources.read_project(folder).get("tool", {}).get("uv", {})
    entries = [entry for listed in locked.values() for entry in listed]
    for name, sources in ({} if uv.get("no-sources") else tool_sources.uv_sources(folder)).items():
        own = [entry for entry in entries if entry["name"] == name]
        if own and not any(_is_from(entry, one) for entry in own for one in sources):
            return f"the source of {name}"
    return None


def _is_from(entry: Table, source: Table) -> bool:
    if source.get("workspace"):  # a newer uv does not say so, and the members have been compared
        return True
    if "git" in source:
        revision = source.get("rev") or source.get("tag") or source.get("branch") or ""
        return "git" in entry and revision in unquote(entry["git"])
    return "index" in entry if "index" in source else bool(entry.keys() & _PLACES)
