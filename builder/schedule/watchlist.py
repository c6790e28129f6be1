"""What the user asked to have watched."""

import fnmatch
import re
from collections import defaultdict

from packaging.requirements import Requirement

from builder.config import Watch
from builder.errors import UsageError
from builder.model import Target
from builder.model.indexes import NOWHERE
from builder.resolve import releases, requirements
from builder.resolve.dependency import Dependency
from builder.resolve.exclusions import Exclusions, is_glob
from builder.resolve.formats import project_tables
from builder.resolve.lines import Line, Pin, Requirements, Selection
from builder.upstream.package_index import matches

WATCHED = "the watch list"


def any_release(name: str) -> Line:
    return Line(Requirement(name), WATCHED)


class Watchlist:
    def __init__(self, watch: Watch, same_as_upstream: tuple[str, ...] = ()) -> None:
        self.named: dict[str, list[Line]] = defaultdict(list)
        self.everything = "*" in (entry.strip() for entry in watch.projects)
        self.globs: list[str] = []
        for entry in map(str.strip, watch.projects):
            if is_glob(entry):
                if entry != "*":
                    self.globs.append(re.sub(r"[-_.]+", "-", entry.lower()))
            else:
                spec = releases.parse_spec(entry)
                self.named[spec.name].append(Line(spec, WATCHED))
        listed = Requirements()
        for path in watch.requirements:
            requirements.read(path, listed, Selection(same_as_upstream=same_as_upstream))
        for line in listed.lines:
            self.named[line.requirement.name].append(line)
        self.constraints, self.prereleases = listed.constraints, listed.prereleases
        # What a file takes from a folder or a repository must not come from upstream instead.
        for project in listed.projects:
            if name := project_tables.name_of(project):
                listed.pins.append(Pin(name, project.origin, project.condition, NOWHERE))
        self.listed = listed
        self.passed_over = [project.origin for project in listed.projects]  # they are no releases
        self.excludes = Exclusions(watch.exclude).excludes

    def require_something(self, *, has_private: bool) -> None:
        if not (self.named or self.globs or self.everything or has_private):
            raise UsageError(
                "Nothing is watched.",
                "Give --on-demand, --watch NAME or -r FILE, or set watch.projects in config.toml.",
            )

    @property
    def pattern(self) -> re.Pattern[str] | None:
        return re.compile("|".join(map(fnmatch.translate, self.globs))) if self.globs else None

    @property
    def is_open_ended(self) -> bool:
        """Whether it can match projects that it does not name."""
        return self.everything or bool(self.globs)

    def limits(self, target: Target, name: str | None = None) -> list[Dependency]:
        """List the constraints that apply to a target: all of them, or those on one project."""
        lines = (line for line in self.constraints if name in (None, line.requirement.name))
        return [line.as_dependency() for line in lines if line.applies_to(target)]

    def covers(self, name: str) -> bool:
        return (self.everything or bool(self.specs(name))) and not self.excludes(name)

    def specs(self, name: str) -> list[Line]:
        """List the specs that start from the latest release. `*` is not one: it starts from now."""
        by_glob = [any_release(name)] if matches(name, self.globs) else []
        return [*self.named.get(name, ()), *by_glob]
