"""Reads the headers of the Debian packages that a build has."""

import re
from collections.abc import Callable, Iterable, Iterator, Set
from dataclasses import dataclass
from pathlib import Path

from builder.model import Deb, Lock
from builder.sandbox import debs

_HEADER = re.compile(r"(?:\./)?usr/include/(?:[\w]+-linux-[\w]+/)?(.+\.h(?:h|pp|xx)?)")
_COMMENT = re.compile(rb"/\*.*?\*/|//[^\n]*", re.S)


@dataclass(frozen=True)
class Headers:
    fetch: Callable[[Deb], Path]

    def declaring(self, function: str, lock: Lock) -> str | None:
        """Name the header that declares a function, the C library's if that has one."""
        name = re.escape(function).encode()
        declaration = re.compile(rb"^[A-Za-z_][\w *()]*?[ *]%s *\([^;{]*\)[^;{]*;" % name, re.M)
        packages = [deb for deb in lock.debs if deb.name == "libc6-dev"] + _added(lock)
        for deb in packages:
            for_c = (one for one in self._of(deb) if one[0].endswith(".h"))
            found = [path for path, text in for_c if declaration.search(text)]
            if public := [path for path in found if not path.startswith("bits/")]:
                return min(public, key=lambda path: (path.count("/"), len(path), path))
        return None

    def passing_time(self, lock: Lock) -> list[str]:
        """Name the added packages whose interface has a type that holds a time."""
        times = re.compile(rb"\b(time_t|timespec|timeval)\b")
        added = (
            deb for deb in _added(lock) if any(times.search(text) for _, text in self._of(deb))
        )
        return [deb.name for deb in added]

    def passing_shared_pointers(self, names: Set[str], lock: Lock) -> Iterator[str]:
        """Name the added packages whose interface has one of these names and std::shared_ptr."""
        pointers = re.compile(
            rb"\bstd::(shared|weak)_ptr\b|\busing namespace std\b.*\bshared_ptr\b", re.S
        )
        choices = "|".join(map(re.escape, sorted(names)))
        declared = re.compile(rf"\b({choices})\b".encode())
        for deb in _added(lock):
            has_pointers = has_name = False
            for path, text in self._of(deb):
                if path.startswith("boost/"):  # only the library of that name counts
                    if not path.startswith(tuple(names)):
                        continue
                    has_name = True
                has_pointers = has_pointers or bool(pointers.search(text))
                has_name = has_name or bool(declared.search(text))
            if has_pointers and has_name:
                yield deb.name

    def _of(self, deb: Deb) -> Iterator[tuple[str, bytes]]:
        with debs.payload(self.fetch(deb)) as archive:
            for member in archive:
                match = _HEADER.fullmatch(member.name)
                if match and member.isreg() and (file := archive.extractfile(member)):
                    yield match[1], _COMMENT.sub(b"", file.read())


def _added(lock: Lock) -> list[Deb]:
    extras: Iterable[Deb] = (deb for layer in lock.layers.extras for deb in layer)
    return [deb for deb in extras if deb.name.endswith("-dev") and "rust" not in deb.name]
