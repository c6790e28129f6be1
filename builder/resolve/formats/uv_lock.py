"""uv.lock. uv itself says what it selects, with no network and none of the project's code."""

import dataclasses
import os
import subprocess
import tempfile
import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import tomli_w
from packaging.markers import Marker

from builder.errors import UsageError
from builder.resolve import own_projects
from builder.resolve.formats import project_tables, pylock, tool_indexes, uv_freshness
from builder.resolve.lines import LockScope, OwnProject, Requirements, Selection, normalised
from builder.text import one_line, redact

MAX_SECONDS = 120
Table = dict[str, Any]


def read(data: Table, path: Path, selection: Selection) -> Requirements:
    folder = path.parent.resolve()
    project = project_tables.read_project(folder)
    if project and not _is_of_script(data):
        uv_freshness.check(data, path)
    extras, groups = _extras(data), _groups(data)
    defaults = project.get("tool", {}).get("uv", {}).get("default-groups", ["dev"])
    chosen = selection.groups_with(groups if defaults == "all" else defaults)
    options = [f"--extra={name}" for name in sorted(selection.extras & extras)]
    options += [f"--group={name}" for name in sorted(chosen & groups)]

    found = Requirements(known_extras=extras, known_groups=groups)
    tool_indexes.add_indexes(found, folder)  # for logins, and for build requirements
    found.add(pylock.read(_export(data, path, options), path, selection, _scope_of(data, path)))
    roots = {package["name"] for package in _roots(data)}
    projects, found.projects = found.projects, []
    for one in projects:
        if one.name not in roots:
            found.projects.append(one)
        elif _is_there(one):
            found.projects.append(dataclasses.replace(one, extras=selection.extras))
        else:
            found.warnings.append(f"{path}: {one.name} itself is not beside it.")
    return found


def _scope_of(data: Table, path: Path) -> LockScope:
    packages = data.get("package", [])
    stated = [one for each in packages for one in each.get("metadata", {}).get("requires-dist", ())]
    names = normalised(one["name"] for one in (*packages, *stated))
    environments = tuple(map(Marker, data.get("supported-markers", ())))
    return LockScope(path, data["requires-python"], names, uv_freshness.COMMAND, environments)


def _is_there(project: OwnProject) -> bool:
    return isinstance(project.place, Path) and own_projects.is_project(project.place)


def _is_of_script(data: Table) -> bool:
    return not _roots(data) and "dependency-groups" not in data.get("manifest", {})


def _roots(data: Table) -> list[Table]:
    """Find the project beside the lock. A workspace that has none stands for all of its members."""
    packages, members = data.get("package", []), data.get("manifest", {}).get("members", ())
    beside = [one for one in packages if uv_freshness.folder_of(one) == "."]
    return beside or [one for one in packages if one["name"] in members]


def _offered(data: Table, resolved: str, declared: str) -> set[str]:
    """List the roots' extras or groups. An empty one is only in their metadata."""
    return {
        name
        for root in _roots(data)
        for name in (*root.get(resolved, ()), *root.get("metadata", {}).get(declared, ()))
    }


def _extras(data: Table) -> set[str]:
    return _offered(data, "optional-dependencies", "provides-extras")


def _groups(data: Table) -> set[str]:
    shared = data.get("manifest", {}).get("dependency-groups", {})
    return _offered(data, "dev-dependencies", "requires-dev") | normalised(shared)


def _export(data: Table, path: Path, options: Sequence[str]) -> Table:
    """Have uv export a copy of the lock as a pylock. No setting or other file bears on that."""
    from uv import find_uv_bin

    command = [find_uv_bin(), "export", "--frozen", "--offline", "--no-cache", "--no-config"]
    command += ["--format=pylock.toml", "--color=never", *options]
    with tempfile.TemporaryDirectory() as folder:
        command += _lay_out(_anchored(data, path.parent.resolve()), Path(folder))
        try:
            done = subprocess.run(
                command,
                cwd=folder,
                env={"HOME": folder, "PATH": os.devnull},
                capture_output=True,
                timeout=MAX_SECONDS,
                check=True,
            )
        except subprocess.SubprocessError as error:
            said = (getattr(error, "stderr", None) or b"it timed out").decode(errors="replace")
            raise UsageError(
                f"uv cannot export {path}: {one_line(redact(said.replace(folder, '.')), 600)}",
                "Change the extras and groups, or regenerate it with `uv lock`.",
            ) from None
    return tomllib.loads(done.stdout.decode())


def _lay_out(data: Table, folder: Path) -> list[str]:
    """Write the lock, and the least that uv needs beside it. Returns the options that select it."""
    if _is_of_script(data):
        (folder / "script.py").write_text("# /// script\n# ///\n")
        (folder / "script.py.lock").write_text(tomli_w.dumps(data))
        return ["--script=script.py"]
    (folder / "uv.lock").write_text(tomli_w.dumps(data))
    tables: Table = {"dependency-groups": {name: [] for name in _groups(data)}}
    options = ["--no-default-groups"]
    if root := next((one for one in _roots(data) if uv_freshness.folder_of(one) == "."), None):
        extras = {name: list[str]() for name in _extras(data)}
        tables["project"] = {"name": root["name"], "version": "0", "optional-dependencies": extras}
    else:
        tables["tool"] = {"uv": {"workspace": {"members": []}}}
        options.append("--all-packages")
    (folder / "pyproject.toml").write_text(tomli_w.dumps(tables))
    return options


def _anchored(value: Any, folder: Path) -> Any:
    """Make each path to a local index absolute, since uv reads the files that have no hash."""
    if isinstance(value, list):
        return [_anchored(item, folder) for item in value]
    if not isinstance(value, dict):
        return value
    if isinstance(index := value.get("registry"), str) and "://" not in index:
        return value | {"registry": str(folder / index)}
    return {key: _anchored(item, folder) for key, item in value.items()}
