"""Reads what a pyproject.toml says of its project: its name, its needs and its workspace."""

import contextlib
import glob
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from packaging.utils import canonicalize_name

from builder import files
from builder.errors import UsageError
from builder.resolve.lines import OwnProject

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
    return name_in(read_project(project.place))


def name_in(tables: Table) -> str | None:
    with contextlib.suppress(KeyError, TypeError):
        return canonicalize_name(str((tables.get("project") or tables["tool"]["poetry"])["name"]))
    return None


def required_names(tables: Table, *, with_extras: bool) -> set[str]:
    """Name what a project may need to be built or run, but not what only its developers need."""
    project = tables.get("project", {})
    lists = [project.get("dependencies", ()), tables.get("build-system", {}).get("requires", ())]
    lists.append(tables.get("tool", {}).get("poetry", {}).get("dependencies", ()))
    if with_extras:
        lists += project.get("optional-dependencies", {}).values()
    matches = (_NAME.match(text) for listed in lists for text in listed)
    return {canonicalize_name(match[1]) for match in matches if match}


def uv_settings(project: Table) -> Table:
    table: Table = project.get("tool", {}).get("uv", {})
    return table


def workspace_members(root: Path) -> Iterator[Path]:
    """List the folders of a uv workspace's members, apart from its root."""
    workspace = uv_settings(read_project(root)).get("workspace", {})

    def matching(key: str) -> set[Path]:
        found = (path for one in workspace.get(key, ()) for path in glob.glob(one, root_dir=root))
        return {(root / path).resolve() for path in found} - {root.resolve()}

    for path in sorted(matching("members") - matching("exclude")):
        if (path / "pyproject.toml").is_file():
            yield path


def workspace_root(folder: Path) -> Path:
    for parent in folder.resolve().parents:
        with contextlib.suppress(UsageError):  # a file above the project may be anyone's
            if folder.resolve() in workspace_members(parent):
                return parent
    return folder


@contextlib.contextmanager
def reading(folder: Path) -> Iterator[None]:
    """Turn whatever a malformed table raises into an error that names its file."""
    try:
        yield
    except (KeyError, TypeError, AttributeError, ValueError) as error:
        detail = f"The sources in {folder / 'pyproject.toml'} are malformed: {error!r}."
        raise UsageError(detail, "Correct them, and define each index that one names.") from None
