"""pyproject.toml: its dependencies, extras and dependency groups."""

from pathlib import Path
from typing import Any

from packaging.dependency_groups import resolve_dependency_groups
from packaging.utils import canonicalize_name

from builder.errors import UsageError
from builder.resolve import own_projects
from builder.resolve.formats import tool_sources
from builder.resolve.lines import Line, Requirements, Selection, normalised
from builder.resolve.releases import parse_spec
from builder.text import redact


def read(data: dict[str, Any], path: Path, selection: Selection) -> Requirements:
    project, groups = data.get("project", {}), data.get("dependency-groups", {})
    poetry = "dependencies" in data.get("tool", {}).get("poetry", {})
    if (
        not (project or (groups and selection.groups))
        or "dependencies" in project.get("dynamic", [])
        or (poetry and "dependencies" not in project)
    ):
        raise UsageError(
            f"{path} does not list its dependencies under [project].",
            "Give its lock file, or name the project's folder with --with-deps.",
        )
    optional = {
        canonicalize_name(name): listed
        for name, listed in project.get("optional-dependencies", {}).items()
    }
    found = Requirements(known_extras=set(optional), known_groups=set(normalised(groups)))
    sections = [("dependency", project.get("dependencies", []))]
    sections += [
        (f"group {name}, dependency", group_lines(groups, name))
        for name in sorted(selection.groups & found.known_groups)
    ]
    own_name, taken = canonicalize_name(project.get("name", "")), set[str]()

    def take_extras(names: frozenset[str]) -> None:
        for name in sorted(names & found.known_extras - taken):
            taken.add(name)
            sections.append((f"extra {name}, dependency", optional[canonicalize_name(name)]))

    take_extras(selection.extras)
    for title, listed in sections:  # which grows, where one extra names another
        if not isinstance(listed, list):
            raise TypeError("dependencies must be a list")
        for number, text in enumerate(listed, 1):
            origin = f"{path}: {title} {number}"
            try:
                if own_projects.names_a_place(text):
                    tool_sources.add_project(found, own_projects.parse(text, origin, [path.parent]))
                elif (requirement := parse_spec(text)).name == own_name:
                    take_extras(normalised(requirement.extras))
                else:
                    found.lines.append(Line(requirement, origin))
            except UsageError as error:
                raise UsageError(f"{origin}: {redact(error.message)}", error.remedy) from None
    if path.name == "pyproject.toml":
        wanted = (line.requirement.name for line in found.lines)
        tool_sources.add_sources(found, path.parent, wanted)
    return found


def group_lines(groups: dict[str, Any], name: str) -> list[str]:
    try:
        return list(resolve_dependency_groups(groups, name))
    except ExceptionGroup as problems:
        raise ValueError(str(problems.exceptions[0])) from None
