"""The releases that are never to be built."""

import re
from collections.abc import Iterable

from builder.resolve import releases
from builder.upstream.package_index import matches


def is_glob(entry: str) -> bool:
    return bool(re.fullmatch(r"[\w.*?-]+", entry)) and bool({"*", "?"} & set(entry))


class Exclusions:
    def __init__(self, entries: Iterable[str]) -> None:
        """Each entry is a name, a specifier or a glob."""
        entries = [entry.strip() for entry in entries]
        self._specs = [releases.parse_spec(entry) for entry in entries if not is_glob(entry)]
        self._projects = [entry for entry in entries if is_glob(entry)]
        self._projects += [spec.name for spec in self._specs if not spec.specifier]

    def excludes(self, name: str, version: str | None = None) -> bool:
        return matches(name, self._projects) or any(
            spec.name == name and version and spec.specifier.contains(version, prereleases=True)
            for spec in self._specs
        )
