"""Which Debian package has a header, library, module or program, from the Contents indexes."""

import contextlib
import gzip
import posixpath
import re
import sqlite3
import zlib
from collections.abc import Iterator
from pathlib import Path

from builder.errors import Refusal, UpstreamError
from builder.keys import key_of
from builder.model import Architecture
from builder.upstream.apt import Archive
from builder.upstream.cache import Cache

_WANTED = re.compile(
    rb"^((?:usr/include/|(?:usr/)?s?bin/|usr/share/(?:pkgconfig|aclocal|cmake)/)\S+"
    rb"|(?:usr/)?lib/(?:[^/\s]+/){0,2}lib[^/\s]+\.so\.[\d.]+"
    rb"|(?:usr/)?lib/\S+\.(?:so|a|pc|cmake|h)|usr/share/\S+[Cc]onfig\.cmake) +([a-z0-9+.,/-]+)$",
    re.M,
)
# Debian's own Python modules, other C libraries, clang's own headers and other platforms never
# fix a build.
_NEVER = re.compile(
    r"^(lib)?(python|pypy)|^libclang-common|-cross$|mingw|wine|musl|dietlibc|newlib|klibc|android"
)
# A copy of a library inside another project's tree.
_BUNDLED = re.compile(
    r"/(3rd_?party|third[_-]?party|bundled|contrib|deps|extern(al)?|src|vendor(ed)?)(/|$)", re.I
)
_MOST_OWNERS = 4  # a name that more packages have off the default path is anyone's


class ContentsIndex:
    def __init__(self, archive: Archive, architecture: Architecture, cache: Cache) -> None:
        self._archive, self.architecture, self._cache = archive, architecture, cache
        libraries = (f"usr/lib/{architecture.triplet}", f"lib/{architecture.triplet}", "usr/lib")
        self._default_path = {
            "header": ("usr/include", f"usr/include/{architecture.triplet}"),
            "library": libraries,
            "pkg-config": (*(f"{one}/pkgconfig" for one in libraries), "usr/share/pkgconfig"),
            "program": ("usr/bin", "bin", "usr/sbin", "sbin"),
            "cmake": (),
        }

    def find(self, kind: str, name: str) -> list[tuple[str, str]]:
        """List (package, directory) pairs, best first; the directory is empty if it is usual."""
        if kind == "prose":
            return self._from_prose(name)
        spellings = {
            "library": [f"lib{name}.so", f"lib{name}.a"],
            "pkg-config": [f"{name}.pc"],
            "cmake": [f"{name}Config.cmake", f"{name}-config.cmake"],
            "program": [posixpath.basename(name)],
        }.get(kind, [name])
        default: dict[str, str] = {}
        elsewhere: dict[str, str] = {}
        for spelling in spellings:
            for path, package in self._query("name", posixpath.basename(spelling).lower()):
                fold = str if kind in ("header", "program") else str.lower
                if fold(path).endswith(fold(f"/{spelling}")):
                    folder = path[: -len(spelling) - 1]
                    is_copy = _BUNDLED.search(folder)
                    if folder in self._default_path[kind] or kind == "cmake":
                        default[package] = ""
                    elif kind != "program" and package.endswith("-dev") and not is_copy:
                        elsewhere.setdefault(package, "/" + folder)
        vague = len(elsewhere) > _MOST_OWNERS and "/" not in name and kind == "header"
        found = default or ({} if vague else elsewhere)
        if not found and kind == "cmake":  # one of CMake's own Find modules
            return self._from_prose(name)
        if not found and kind == "program" and self._query("package", name):
            return [(name, "")]  # provided through alternatives
        found |= self._metapackage(name, found)
        return sorted(found.items(), key=lambda item: self._rank(item[0], name, len(found)))

    def runtime_package(self, library: str) -> str | None:
        """Name the package that has a shared library. `libfoo.so.*` means any version."""
        rows = self._query("name", library.lower(), "GLOB")
        usual = self._default_path["library"]
        owners = {package for path, package in rows if posixpath.dirname(path) in usual}
        if not owners:  # Debian's alternatives put BLAS and the like in folders of their own
            owners = {package for _, package in rows if package.startswith("lib")}
        return min(owners, key=lambda name: (len(name), name), default=None)

    def soname_numbers(self, stem: str) -> list[int]:
        """List the first numbers in the versions of a shared library, such as libavif."""
        rows = self._query("name", f"{stem.lower()}.so.[0-9]*", "GLOB")
        return [int(match[1]) for path, _ in rows if (match := re.search(r"\.so\.(\d+)", path))]

    def link_names(self, package: str) -> set[str]:
        """Name the libraries and pkg-config modules of a package, as a build asks for them."""
        names = (posixpath.basename(path) for path, _ in self._query("package", package))
        found = (re.fullmatch(r"(?:lib)?(.+)\.(?:a|so|pc)", name) for name in names)
        return {match[1] for match in found if match}

    def _from_prose(self, word: str) -> list[tuple[str, str]]:
        word = word.lower().strip(".-")
        bare = re.sub(r"^lib|-dev(el)?$", "", word)
        for package in (word, f"lib{bare}-dev", f"{bare}-dev"):
            if package.endswith("-dev") and self._query("package", package):
                return [(package, "")]
        guesses = [("pkg-config", bare), ("pkg-config", f"lib{bare}"), ("library", bare)]
        for kind, name in [*guesses, ("header", f"{bare}.h"), ("program", word)]:
            found = [one for one in self.find(kind, name) if kind == "library" or not one[1]]
            # Any package may have a header that is named by a common word.
            if found and (kind != "header" or bare in found[0][0]):
                return found
        # A package with no files of its own, as for each part of Boost.
        usual = f"lib{bare.replace('_', '-')}-dev"
        is_name = re.fullmatch(r"[a-z0-9+-]+", usual) and not _NEVER.search(usual)
        return [(usual, "")] if is_name and self._archive.versions([usual]) else []

    def _metapackage(self, name: str, found: dict[str, str]) -> dict[str, str]:
        """Find the package that installs Debian's choice among variants, as for OpenBLAS."""
        usual = _usual_package(name)
        variants = [package for package in found if package.startswith(usual.removesuffix("dev"))]
        if usual in found or len(variants) < 2:
            return {}
        try:
            debs = self._archive.resolve([usual])
        except Refusal:
            return {}
        chosen = next((deb.name for deb in debs if deb.name in variants), None)
        return {usual: found[chosen]} if chosen else {}

    def _rank(self, package: str, name: str, rivals: int) -> tuple[object, ...]:
        return (
            package not in (name, _usual_package(name)),
            not package.endswith("-dev"),
            -self._archive.dependants(package) if 1 < rivals <= 8 else 0,
            len(package),
            package,
        )

    def _query(self, column: str, value: str, test: str = "=") -> list[tuple[str, str]]:
        key = key_of(self._archive.arch, self._archive.contents_key, _WANTED.pattern.decode())
        path = self._cache.tree(f"contents-{key}", self._make) / "contents.db"
        uri = f"{path.as_uri()}?immutable=1"
        with contextlib.closing(sqlite3.connect(uri, uri=True)) as database:
            query = f"SELECT path, package FROM files WHERE {column} {test} ? ORDER BY path"
            rows = database.execute(query, [value]).fetchmany(2000)
        return [row for row in rows if not _NEVER.search(row[1])]

    def _make(self, root: Path) -> None:
        with contextlib.closing(sqlite3.connect(root / "contents.db")) as database, database:
            database.execute("CREATE TABLE files (name, path, package)")
            for path in self._archive.contents_files():
                database.executemany("INSERT INTO files VALUES (?, ?, ?)", _rows(path))
            database.execute("CREATE INDEX by_name ON files (name)")
            database.execute("CREATE INDEX by_package ON files (package)")


def _usual_package(name: str) -> str:
    """The name that Debian would give the package of a library, header or module."""
    stem = re.split(r"[./_-]", posixpath.basename(name).lower().removeprefix("lib"))[0]
    return f"lib{stem}-dev"


def _rows(path: Path) -> Iterator[tuple[str, str, str]]:
    try:
        with gzip.open(path) as file:
            while block := file.read(4 << 20) + file.readline(1 << 20):
                for match in _WANTED.finditer(block):
                    name = match[1].decode(errors="replace")
                    for owner in match[2].decode().split(","):
                        yield posixpath.basename(name).lower(), name, owner.rpartition("/")[2]
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise UpstreamError(
            f"Cannot read Debian's Contents index: {error}.", "Try again, or check debian_mirror."
        ) from None
