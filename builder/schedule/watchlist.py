"""What the user asked to have watched."""

import fnmatch
import re
from collections import defaultdict

from packaging.requirements import Requirement

from builder.config import Watch
from builder.errors import UsageError
from builder.resolve import releases, requirements
from builder.upstream.index import matches


class Watchlist:
    def __init__(self, watch: Watch) -> None:
        self.named: dict[str, list[Requirement]] = defaultdict(list)
        self.everything = "*" in (entry.strip() for entry in watch.projects)
        self.globs: list[str] = []
        for entry in map(str.strip, watch.projects):
            if _is_glob(entry):
                if entry != "*":
                    self.globs.append(re.sub(r"[-_.]+", "-", entry.lower()))
            else:
                spec = releases.parse_spec(entry)
                self.named[spec.name].append(spec)
        for path in watch.requirements:
            for line in requirements.read(path).lines:
                self.named[line.requirement.name].append(line.requirement)
        self._barred = [entry for entry in watch.exclude if _is_glob(entry.strip())]
        self._barred_releases = [
            releases.parse_spec(entry) for entry in watch.exclude if not _is_glob(entry.strip())
        ]
        self._barred += [spec.name for spec in self._barred_releases if not spec.specifier]

    def require_something(self, *, has_private: bool) -> None:
        if not (self.named or self.globs or self.everything or has_private):
            raise UsageError(
                "Nothing is watched.",
                "Give --watch NAME or -r FILE, or set watch.projects in config.toml.",
            )

    @property
    def pattern(self) -> re.Pattern[str] | None:
        return re.compile("|".join(map(fnmatch.translate, self.globs))) if self.globs else None

    @property
    def is_open_ended(self) -> bool:
        """Whether it can match projects that it does not name."""
        return self.everything or bool(self.globs)

    def covers(self, name: str) -> bool:
        return (self.everything or bool(self.specs(name))) and not self.excludes(name)

    def excludes(self, name: str, version: str | None = None) -> bool:
        return matches(name, self._barred) or any(
            spec.name == name and version and spec.specifier.contains(version, prereleases=True)
            for spec in self._barred_releases
        )

    def specs(self, name: str) -> list[Requirement]:
        """List the specs that start from the latest release. `*` is not one: it starts from now."""
        by_glob = [Requirement(name)] if matches(name, self.globs) else []
        return [*self.named.get(name, ()), *by_glob]


def _is_glob(entry: str) -> bool:
    return bool(re.fullmatch(r"[\w.*?-]+", entry)) and bool({"*", "?"} & set(entry))
