"""The sources that a project names for uv, Poetry or PDM, which its metadata does not show."""

import contextlib
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlsplit

from packaging.markers import Marker
from packaging.utils import canonicalize_name

from builder import files
from builder.errors import UsageError
from builder.model.indexes import ALL, NOWHERE, UPSTREAM, Indexes, LockedFiles
from builder.model.target import shipped_targets
from builder.resolve import own_projects
from builder.resolve.lines import OwnProject, Requirements
from builder.resolve.options import address_of, index_address
from builder.upstream.pages import SDIST_SUFFIXES

Table = dict[str, Any]
_NAME = re.compile(r"\s*([\w.-]+)")


def read_project(folder: Path) -> Table:
    """Read a folder's pyproject.toml, if it has one."""
    path = folder / "pyproject.toml"
    return files.read_toml(path) if path.is_file() else {}


def name_of(project: OwnProject) -> str | None:
    """Find a project's name, if its line or its pyproject.toml states one."""
    if project.name or not isinstance(project.place, Path):
        return project.name
    tables = read_project(project.place)
    with contextlib.suppress(KeyError, TypeError):
        return canonicalize_name(str((tables.get("project") or tables["tool"]["poetry"])["name"]))
    return None


def workspace_members(root: Path) -> Iterator[Path]:
    """List the folders of a uv workspace's members, apart from its root."""
    workspace = _uv(read_project(root)).get("workspace", {})

    def matching(key: str) -> set[Path]:
        patterns = (os.path.normpath(one) for one in workspace.get(key, ()))
        return {path.resolve() for one in patterns if one != "." for path in root.glob(one)}

    for path in sorted(matching("members") - matching("exclude")):
        if (path / "pyproject.toml").is_file():
            yield path


def add_project(found: Requirements, project: OwnProject) -> None:
    """Add one of the user's projects, and follow what a folder says about its requirements."""
    found.projects.append(project)
    if isinstance(project.place, Path):
        with _reading(project.place):
            add_sources(found, project.place, _required_names(project))


def add_sources(found: Requirements, folder: Path, wanted: Iterable[str]) -> None:
    """Follow a project's indexes, and the folders and repositories that it gives for `wanted`."""
    with _reading(folder):
        root = _workspace_root(folder)
        named = add_indexes(found, root) | (add_indexes(found, folder) if root != folder else {})
        pins, wanted = {}, set(wanted)
        for name, (base, sources) in (_sources_of(root) | _sources_of(folder)).items():
            fitting = list(filter(_may_apply, sources))
            if len(fitting) > 1 and name in wanted:
                raise UsageError(
                    f"In {base}, the source of {name} depends on an extra, a group or the Python.",
                    "Lock the project, and give its lock file with -r.",
                )
            if not fitting:
                continue
            if index := fitting[0].get("index") or fitting[0].get("source"):
                pins[name] = named[canonicalize_name(index)]
            else:
                pins[name] = NOWHERE  # unless it is supplied, it must not come from upstream
                if name in wanted:
                    _add_place(found, name, fitting[0], base, root)
        found.indexes = found.indexes.merge(Indexes(pinned=pins))


def unfollowed(project: Table) -> list[str]:
    """Name what a project that came as an sdist or by git wants from sources of its own."""
    with contextlib.suppress(AttributeError, TypeError, ValueError):
        stated = _source_tables(project)
        return [name for name, sources in stated.items() if any(map(_may_apply, sources))]
    return []


def add_indexes(found: Requirements, folder: Path) -> dict[str, str]:
    """Add the indexes that a project searches. Returns the address of each that has a name."""
    with _reading(folder):
        project, own_file = read_project(folder), folder / "uv.toml"
        uv = files.read_toml(own_file) if own_file.is_file() else _uv(project)
        tool, origin = project.get("tool", {}), str(folder / "pyproject.toml")
        listed = [("uv", one) for one in uv.get("index", ())]
        listed += [("uv", {"url": url}) for url in uv.get("extra-index-url", ())]
        listed += [("uv", {"url": url, "format": "flat"}) for url in uv.get("find-links", ())]
        listed += [("uv", {"url": uv["index-url"], "default": True})] if "index-url" in uv else []
        listed += [("poetry", one) for one in tool.get("poetry", {}).get("source", ())]
        listed += [("pdm", one) for one in tool.get("pdm", {}).get("source", ())]
        named, added = {"pypi": UPSTREAM}, Indexes(binary=_binary(uv))
        for owner, table in listed:
            name, address = canonicalize_name(table.get("name", "")), UPSTREAM
            if "url" in table:
                address = index_address(os.path.expandvars(table["url"]), folder, origin, found)
                address = _with_login(address, owner, name)
            named[name] = address
            added = added.merge(_searched(owner, table, address))
        if uv.get("no-index"):
            added = added.replace(default=NOWHERE)
        found.indexes = found.indexes.merge(added)
        return named


def _searched(owner: str, table: Table, address: str) -> Indexes:
    """Say how an index takes part in the search for a name that is not pinned to it."""
    if table.get("explicit") or table.get("priority") == "explicit":
        return Indexes(logins=(address,))
    if table.get("format") == "flat" or table.get("type") == "find_links":
        return Indexes(find_links=(address,))
    is_primary = owner == "poetry" and table.get("priority", "primary") in ("primary", "default")
    replaces_pypi = table.get("default") or (owner == "pdm" and table.get("name") == "pypi")
    if address == UPSTREAM:  # PyPI by its name, or piwheels
        return Indexes() if "url" in table else Indexes(extra=(UPSTREAM,))
    if replaces_pypi:
        return Indexes(default=address)
    # With a primary source, Poetry asks PyPI only if that is listed too.
    return Indexes(extra=(address,), default=address if is_primary else UPSTREAM)


def _with_login(address: str, owner: str, name: str) -> str:
    """Add the login that uv or Poetry would take from the environment."""
    prefix = {"uv": "UV_INDEX", "poetry": "POETRY_HTTP_BASIC"}.get(owner)
    start, parts = f"{prefix}_{name.upper().replace('-', '_')}", urlsplit(address)
    login = [os.environ.get(f"{start}_{part}", "") for part in ("USERNAME", "PASSWORD")]
    if not (prefix and any(login) and parts.hostname) or "@" in parts.netloc:
        return address
    userinfo = ":".join(quote(part, safe="") for part in login)
    return parts._replace(netloc=f"{userinfo}@{parts.netloc}").geturl()


def _binary(uv: Table) -> dict[str, bool]:
    choices = {ALL: False} if uv.get("no-binary") else {ALL: True} if uv.get("no-build") else {}
    for key, only in (("no-binary-package", False), ("no-build-package", True)):
        choices |= {canonicalize_name(name): only for name in uv.get(key, ())}
    return choices


def _add_place(found: Requirements, name: str, source: Table, base: Path, root: Path) -> None:
    origin = f"{base / 'pyproject.toml'}: the source of {name}"
    if "git" in source:
        revision = source.get("rev") or source.get("tag") or source.get("branch")
        place = own_projects.git_revision(
            source["git"].removeprefix("git+"), revision, source.get("subdirectory")
        )
        found.projects.append(OwnProject(place, origin, name, only_if_needed=True))
    elif source.get("workspace"):
        for member in (root, *workspace_members(root)):
            if canonicalize_name(read_project(member).get("project", {}).get("name", "")) == name:
                _add_folder(found, OwnProject(member, origin, name, only_if_needed=True))
    elif source.get("path", "").lower().endswith((".whl", *SDIST_SUFFIXES)):
        link = (base / source["path"]).resolve().as_uri()
        found.indexes = found.indexes.merge(Indexes(locked={name: LockedFiles(links=(link,))}))
    elif "path" in source:
        folder = own_projects.folder(source["path"], [base])
        _add_folder(found, OwnProject(folder, origin, name, only_if_needed=True))
    elif "url" in source:
        link = address_of(source["url"], base)
        found.indexes = found.indexes.merge(Indexes(locked={name: LockedFiles(links=(link,))}))


def _add_folder(found: Requirements, project: OwnProject) -> None:
    if all(other.place != project.place for other in found.projects):  # they may need each other
        add_project(found, project)


def _workspace_root(folder: Path) -> Path:
    for parent in folder.resolve().parents:
        with contextlib.suppress(UsageError):  # a file above the project may be anyone's
            if folder.resolve() in workspace_members(parent):
                return parent
    return folder


def uv_sources(folder: Path) -> dict[str, list[Table]]:
    """Read a project's [tool.uv.sources], and those that it inherits from its workspace."""
    found: dict[str, list[Table]] = {}
    for place in (_workspace_root(folder), folder):
        found |= _source_tables({"tool": {"uv": _uv(read_project(place))}})
    return found


def _sources_of(folder: Path) -> dict[str, tuple[Path, list[Table]]]:
    return {name: (folder, one) for name, one in _source_tables(read_project(folder)).items()}


def _source_tables(project: Table) -> dict[str, list[Table]]:
    """Map each requirement that has a source of its own to the tables that give it."""
    poetry = project.get("tool", {}).get("poetry", {})
    stated = [poetry.get("dependencies", {}), _uv(project).get("sources", {})]
    stated += [group.get("dependencies", {}) for group in poetry.get("group", {}).values()]
    keys, found = {"index", "source", "git", "path", "url", "workspace"}, {}
    for name, value in (pair for table in stated for pair in table.items()):
        listed = value if isinstance(value, list) else [value]
        if tables := [one for one in listed if isinstance(one, dict) and keys & one.keys()]:
            found[str(canonicalize_name(name))] = tables
    return found


def _may_apply(source: Table) -> bool:
    marker = source.get("marker") or source.get("markers")
    return not marker or any(one.applies(Marker(marker)) for one in shipped_targets().values())


def _required_names(own: OwnProject) -> set[str]:
    """Name what a folder may need to be built or run, but not what only its developers need."""
    assert isinstance(own.place, Path)
    tables = read_project(own.place)
    project = tables.get("project", {})
    lists = [project.get("dependencies", ()), tables.get("build-system", {}).get("requires", ())]
    lists.append(tables.get("tool", {}).get("poetry", {}).get("dependencies", ()))
    if own.extras or own.only_if_needed:  # one extra can turn on another
        lists += project.get("optional-dependencies", {}).values()
    matches = (_NAME.match(text) for listed in lists for text in listed)
    return {canonicalize_name(match[1]) for match in matches if match}


def _uv(project: Table) -> Table:
    table: Table = project.get("tool", {}).get("uv", {})
    return table


@contextlib.contextmanager
def _reading(folder: Path) -> Iterator[None]:
    try:
        yield
    except (KeyError, TypeError, AttributeError, ValueError) as error:
        detail = f"The sources in {folder / 'pyproject.toml'} are malformed: {error!r}."
        raise UsageError(detail, "Correct them, and define each index that one names.") from None
