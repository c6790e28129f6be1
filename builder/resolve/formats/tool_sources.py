"""The source that a project gives a requirement for uv or Poetry, which its metadata omits."""

import contextlib
import functools
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from packaging.markers import Marker
from packaging.utils import canonicalize_name

from builder.errors import UsageError
from builder.model import Target, shipped_targets
from builder.model.indexes import NOWHERE
from builder.resolve import own_projects
from builder.resolve.formats import project_tables
from builder.resolve.formats.project_tables import (
    Table,
    read_project,
    reading,
    required_names,
    uv_settings,
)
from builder.resolve.formats.tool_indexes import add_indexes
from builder.resolve.lines import GitRevision, OwnProject, Pin, Requirements
from builder.resolve.options import address_of
from builder.upstream import SDIST_SUFFIXES


def add_project(found: Requirements, project: OwnProject) -> None:
    """Add one of the user's projects, and follow what a folder says about its requirements."""
    found.projects.append(project)
    if isinstance(project.place, Path):
        with reading(project.place):
            # With any extra, all count, since one can turn on another.
            with_extras = bool(project.extras or project.only_if_needed)
            wanted = required_names(read_project(project.place), with_extras=with_extras)
            add_sources(found, project.place, wanted)


def add_sources(found: Requirements, folder: Path, wanted: Iterable[str]) -> None:
    """Follow a project's indexes, and the folders and repositories that it gives for `wanted`."""
    with reading(folder):
        root = project_tables.workspace_root(folder)
        named = add_indexes(found, root) | (add_indexes(found, folder) if root != folder else {})
        wanted = set(wanted)
        for name, (base, sources) in (_sources_of(root) | _sources_of(folder)).items():
            if name in wanted and _overlap(sources):
                raise UsageError(
                    f"In {base}, the source of {name} depends on an extra, a group or the Python.",
                    "Lock the project, and give its lock file with -r.",
                )
            for source in sources[:1] if _overlap(sources) else filter(_may_apply, sources):
                origin = f"{base / 'pyproject.toml'}: the source of {name}"
                pin = Pin(name, origin, functools.partial(_applies, source))
                if index := source.get("index") or source.get("source"):
                    found.pins.append(replace(pin, index=named[canonicalize_name(index)]))
                elif name in wanted:
                    _add_place(found, pin, source, base, root)
                else:
                    found.barred.add(name)


def unfollowed(project: Table) -> list[str]:
    """Name what a project that came as an sdist or by git wants from sources of its own."""
    with contextlib.suppress(AttributeError, TypeError, ValueError):
        stated = _source_tables(project)
        is_dynamic = "dependencies" in project.get("project", {}).get("dynamic", ())
        required = stated.keys() if is_dynamic else required_names(project, with_extras=True)
        return [name for name in stated.keys() & required if any(map(_may_apply, stated[name]))]
    return []


def placed_names(project: Table) -> set[str]:
    """Name what a project takes from a folder or from its workspace."""
    stated = _source_tables(project)
    return {name for name in stated if any({"path", "workspace"} & {*one} for one in stated[name])}


def _add_place(found: Requirements, pin: Pin, source: Table, base: Path, root: Path) -> None:
    """Follow a source that is a repository, a folder or a file. No index may take its place."""

    def project(place: Path | GitRevision) -> OwnProject:
        return OwnProject(place, pin.origin, pin.name, condition=pin.condition, only_if_needed=True)

    links: tuple[str, ...] = ()
    if "git" in source:
        url, inner = source["git"].removeprefix("git+"), source.get("subdirectory")
        found.projects.append(project(own_projects.git_revision(url, revision_of(source), inner)))
    elif source.get("workspace"):
        for member in (root, *project_tables.workspace_members(root)):
            if project_tables.name_in(read_project(member)) == pin.name:
                _add_folder(found, project(member))
    elif source.get("path", "").lower().endswith((".whl", *SDIST_SUFFIXES)):
        links = ((base / source["path"]).resolve().as_uri(),)
    elif "path" in source:
        _add_folder(found, project(own_projects.folder(source["path"], [base])))
    elif "url" in source:
        links = (address_of(source["url"], base),)
    found.pins.append(replace(pin, index=NOWHERE, links=links))


def revision_of(source: Table) -> str | None:
    revision: str | None = source.get("rev") or source.get("tag") or source.get("branch")
    return revision


def _add_folder(found: Requirements, project: OwnProject) -> None:
    if all(other.place != project.place for other in found.projects):  # they may need each other
        add_project(found, project)


def uv_sources(folder: Path) -> dict[str, tuple[Path, list[Table]]]:
    """Read a project's [tool.uv.sources] and its workspace's, each with the folder that has it."""
    found: dict[str, tuple[Path, list[Table]]] = {}
    for place in (project_tables.workspace_root(folder), folder):
        stated = _source_tables({"tool": {"uv": uv_settings(read_project(place))}})
        found |= {name: (place, sources) for name, sources in stated.items()}
    return found


def _sources_of(folder: Path) -> dict[str, tuple[Path, list[Table]]]:
    return {name: (folder, one) for name, one in _source_tables(read_project(folder)).items()}


def _source_tables(project: Table) -> dict[str, list[Table]]:
    """Map each requirement that has a source of its own to the tables that give it."""
    poetry, uv = project.get("tool", {}).get("poetry", {}), uv_settings(project)
    main = required_names(project, with_extras=True)
    stated = [  # a group has no say in what the project itself requires
        pair
        for group in poetry.get("group", {}).values()
        for pair in group.get("dependencies", {}).items()
        if canonicalize_name(pair[0]) not in main
    ]
    stated += poetry.get("dependencies", {}).items()
    stated += () if uv.get("no-sources") else uv.get("sources", {}).items()
    keys, found = {"index", "source", "git", "path", "url", "workspace"}, {}
    for name, value in stated:
        listed = value if isinstance(value, list) else [value]
        if tables := [one for one in listed if isinstance(one, dict) and keys & one.keys()]:
            found[str(canonicalize_name(name))] = tables
    return found


def _applies(source: Table, target: Target) -> bool:
    marker = source.get("marker") or source.get("markers")
    return not marker or target.applies(Marker(marker))


def _may_apply(source: Table) -> bool:
    return any(_applies(source, target) for target in shipped_targets().values())


def _overlap(sources: list[Table]) -> bool:
    """Whether markers alone do not choose among a requirement's sources."""
    targets = shipped_targets().values()
    return any(sum(_applies(one, target) for one in sources) > 1 for target in targets)
