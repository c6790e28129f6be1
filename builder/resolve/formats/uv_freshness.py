"""Compares a uv.lock with the pyproject.toml files that it was made from.

`uv lock --check` cannot be asked: it wants the network and the project's Python, and may run the
project's code. A lock states what each project required, which is enough.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, unquote, urlsplit

from packaging.markers import Marker
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from builder.model import Target, shipped_targets
from builder.resolve.formats import project_tables, tool_sources
from builder.resolve.formats.pyproject import group_lines
from builder.resolve.lines import normalised, stale

COMMAND = "uv lock"
Table = dict[str, Any]
_PATHS = ("directory", "editable", "path", "virtual")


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
        systems=[system for system in _every_system() if system.accepts(python)],
        placed={one["name"] for one in data.get("package", []) if "registry" not in one["source"]},
    )
    if change := _workspace_change(data, root, terms):
        raise stale(path, f"{root / 'pyproject.toml'} has changed {change}", COMMAND)
    for package in data.get("package", []):
        folder = folder_of(package)
        if folder and (change := _project_change(package, root / folder, root, terms)):
            raise stale(path, f"{root / folder / 'pyproject.toml'} has changed {change}", COMMAND)


def _every_system() -> list[Target]:
    """List each Python that an image may have, on each processor and under each kernel."""
    newest = {one.architecture: one for one in shipped_targets().values()}.values()
    versions = [f"3.{minor}.99" for minor in range(9, 20)]
    pythons = (one.replace(python_version=version) for one in newest for version in versions)
    return [system for one in pythons for system in (one, *one.on_other_kernels)]


def _workspace_change(data: Table, root: Path, terms: _Terms) -> str | None:
    tables, manifest = project_tables.read_project(root), data.get("manifest", {})
    locked = {
        (root / folder).resolve() for one in data.get("package", ()) if (folder := folder_of(one))
    }
    if not locked >= set(project_tables.workspace_members(root)):
        return "its members"
    python = tables.get("project", {}).get("requires-python", "")
    if not all(system.accepts(python) for system in terms.systems):
        return "its requires-python"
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


def _project_change(package: Table, folder: Path, root: Path, terms: _Terms) -> str | None:
    tables, metadata = project_tables.read_project(folder), package.get("metadata", {})
    project = tables.get("project")
    if project is None or ("metadata" not in package and "dependencies" in package):
        return None  # only its backend knows, or a uv before 0.3 did not write it down
    stated, locked = _groups_of(tables), dict(metadata.get("requires-dev", {}))
    is_poetrys = "poetry" in tables.get("tool", {}) and "dependencies" not in project
    is_dynamic = {"dependencies", "optional-dependencies"} & {*project.get("dynamic", ())}
    if not (is_poetrys or is_dynamic):
        optional = project.get("optional-dependencies", {})
        stated[""] = [*project.get("dependencies", ())]
        locked[""] = metadata.get("requires-dist", [])
        for name, listed in optional.items():
            stated[""] += [_under(text, f"extra == '{canonicalize_name(name)}'") for text in listed]
    change = _difference(stated, locked, terms, package["name"])
    return change or _source_change(folder, root, stated, locked)


def _groups_of(tables: Table) -> dict[str, list[str]]:
    """List each group's requirements, under the Python that uv is told the group needs."""
    uv = tables.get("tool", {}).get("uv", {})
    groups, settings = (
        {str(canonicalize_name(name)): value for name, value in table.items()}
        for table in (tables.get("dependency-groups", {}), uv.get("dependency-groups", {}))
    )
    for name in groups:
        group_lines(groups, name)  # refuses a malformed group, and one that includes itself

    def lines(name: str) -> list[str]:
        python = SpecifierSet(settings.get(name, {}).get("requires-python", ""))
        markers = [f"python_full_version {one.operator} '{one.version}'" for one in python]
        found = []
        for one in groups[name]:
            found += (
                [one] if isinstance(one, str) else lines(canonicalize_name(one["include-group"]))
            )
        return [_under(text, *markers) for text in found]

    found = {name: lines(name) for name in groups}
    if older := uv.get("dev-dependencies"):
        found["dev"] = [*found.get("dev", ()), *older]
    return found


def _under(text: str, *markers: str) -> str:
    requirement = Requirement(text)
    if markers:
        own = [f"({requirement.marker})"] if requirement.marker else []
        requirement.marker = Marker(" and ".join([*own, *markers]))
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
        others = ([one for one in s if canonicalize_name(one.name) != own_name] for s in sides)
        now, then = ({m for one in s for m in _meanings(one, terms, by_extra)} for s in others)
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


def _source_change(
    folder: Path,
    root: Path,
    stated: Mapping[str, Sequence[str]],
    locked: Mapping[str, Sequence[Table]],
) -> str | None:
    """Name a requirement that [tool.uv.sources] now takes from elsewhere than the lock does."""
    sources = tool_sources.uv_sources(folder)
    own_name = project_tables.name_in(project_tables.read_project(folder))
    requirements = [Requirement(text) for listed in stated.values() for text in listed]
    by_address = normalised(one.name for one in requirements if one.url)
    entries = [entry for listed in locked.values() for entry in listed]
    for name in sorted({entry["name"] for entry in entries} - by_address - {own_name}):
        own = [entry for entry in entries if entry["name"] == name]
        if name in sources:
            base, tables = sources[name]
            is_same = any(_is_from(entry, root, one, base) for entry in own for one in tables)
        else:
            is_same = not any(entry.keys() & {"git", "index", "url", *_PATHS} for entry in own)
        if not is_same:
            return f"the source of {name}"
    return None


def _is_from(entry: Table, root: Path, source: Table, base: Path) -> bool:
    """Compare a lock's entry with a source. Their paths start from `root` and from `base`."""
    if source.get("workspace"):  # a newer uv does not say so, and the members have been compared
        return True
    if "path" in source:
        paths = {(root / entry[key]).resolve() for key in _PATHS if key in entry}
        return (base / source["path"]).resolve() in paths
    if "git" in source:
        asked = dict(parse_qsl(urlsplit(entry.get("git", "")).query))
        is_same = tool_sources.revision_of(asked) == tool_sources.revision_of(source)
        return is_same and _place(entry.get("git", "")) == _place(source["git"])
    if "url" in source:
        return _place(entry.get("url", "")) == _place(source["url"])
    projects = (project_tables.read_project(one) for one in (base, root))
    indexes = (
        one for each in projects for one in each.get("tool", {}).get("uv", {}).get("index", ())
    )
    url = next((one["url"] for one in indexes if one.get("name") == source["index"]), "")
    is_remote = url.startswith("http")
    return "index" in entry and (not is_remote or _place(entry["index"]) == _place(url))


def _place(address: str) -> str:
    """Reduce an address to what uv keeps of it, however it is written."""
    parts = urlsplit(address)
    host = parts.netloc.rpartition("@")[2].removesuffix(":443").removesuffix(":80")
    return f"{host}{unquote(parts.path)}".rstrip("/").removesuffix(".git").lower()
