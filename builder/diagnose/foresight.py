"""The Debian packages that a build is seen to need, before its first attempt."""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from builder.diagnose.reference import Library, Reference
from builder.errors import Refusal
from builder.model import Recipe
from builder.resolve.sdist_text import SdistText
from builder.sandbox import Targets
from builder.upstream import ContentsIndex

MAX_PACKAGES = 40
# The images that upstream builds in have these programs, so projects do not ask for them.
_PROGRAMS = {"cmake": "CMakeLists.txt", "swig": ".i"}  # each with the ending of a file for it
_VIRTUAL = {"fortran": "gfortran", "blas": "libopenblas-dev", "lapack": "libopenblas-dev"}
_INSTALL = re.compile(r"\b(?:apt|apt-get|dnf|yum)\b[^;&|\n]*?\binstall\b([^;&|\n]*)")
_FOR_ANOTHER_SYSTEM = re.compile(
    r"(?i)(?<![a-z])(arm64|darwin|macos|msvc|win(32|64|dows)?|x64|x86)\b"
)
# Every C library has these, and many symbols start like them.
_STANDARD_HEADER = re.compile(
    r"(sys|linux|asm|net\w*|arpa|numpy|cpython|internal|pybind11|mach)/|[Pp]y|std"
    r"|(complex|error|float|frameobject|io|limits|link|locale|math|memory|object|process|pthread"
    r"|signal|strings?|thread|threads|time|types|unicodeobject)\.h"
)


def development_package(library: Library, contents: ContentsIndex) -> str | None:
    """Name the package that it takes to link a library that upstream's wheel has."""
    if library.name == "gfortran":
        return library.name
    names = (library.stem.removeprefix("lib"), library.name)
    found = (package for name in names for package, _ in contents.find("library", name))
    return next((package for package in found if package.endswith("-dev")), None)


@dataclass(frozen=True)
class Foresight:
    reference: Reference
    text: SdistText
    contents: ContentsIndex
    targets: Targets

    def packages(self, recipe: Recipe) -> tuple[str, ...]:
        """List the packages to add to a recipe: those that fit with it and with each other."""
        if self.reference.has_pure_wheel and not self.reference.wheels:
            return ()
        found = [*self._linked(recipe), *self._linked_statically(recipe), *self._declared(recipe)]
        wanted = list(dict.fromkeys(filter(None, [*found, *self._programs()])))[:MAX_PACKAGES]
        if not wanted:
            return ()
        target = self.reference.target
        there = self.targets.layers(target, target.build_packages)
        present = {*recipe.apt, *(deb.name for layer in there for deb in layer)}
        wanted = [package for package in wanted if package not in present]
        if not wanted or self._can_install([*recipe.apt, *wanted]):
            return tuple(wanted)
        fitting: list[str] = []
        for package in wanted:
            if self._can_install([*recipe.apt, *fitting, package]):
                fitting.append(package)
        return tuple(fitting)

    def _can_install(self, packages: list[str]) -> bool:
        target = self.reference.target
        try:
            self.targets.layers(target, target.build_packages, sorted(packages))
        except Refusal:
            return False
        return True

    def _linked(self, recipe: Recipe) -> Iterator[str | None]:
        """The libraries that upstream's extension modules link."""
        for module, libraries in self.reference.modules.items():
            for library in libraries:
                if not (recipe.does_without(module) or recipe.does_without(library.name)):
                    yield development_package(library, self.contents)
                    # Some builds find a library through the program of its name.
                    if library.name in self.text.sought_programs:
                        yield from [one for one, _ in self.contents.find("program", library.name)][
                            :1
                        ]

    def _linked_statically(self, recipe: Recipe) -> Iterator[str]:
        """The libraries that it names and has no copy of, if upstream's modules hold their code."""
        if all(map(recipe.does_without, self.reference.modules)):
            return
        text, own = self.text, set[str]()
        for path in text.sdist.paths:
            if path.endswith(".h") and not _FOR_ANOTHER_SYSTEM.search(path):
                own.add(_library_word(posixpath.basename(path)))
                own.update(map(_library_word, re.findall(r"include/([^/]+)/", path)))
        named = [
            ("header", one) for one in text.included_headers if not _STANDARD_HEADER.match(one)
        ]
        named += [("library", one) for one in text.linked_libraries]
        named = [(kind, name) for kind, name in named if _library_word(name) not in own]
        words = {word for _, name in named for word in _symbol_starts(name) if len(word) > 2}
        held = self.reference.symbol_prefixes(words)
        for kind, name in named:
            if held & _symbol_starts(name) and not recipe.does_without(_library_word(name)):
                for package, _ in self.contents.find(kind, name)[:1]:
                    # A header's name may be anyone's.
                    names = self.contents.link_names(package) if package.endswith("-dev") else ()
                    if names and text.scripts_mention(*names):
                        yield package

    def _declared(self, recipe: Recipe) -> Iterator[str | None]:
        """The libraries of its `[external]` table (PEP 725), and those that its CI installs."""
        tables = self.text.sdist.tables
        names = []
        for key in ("build-requires", "host-requires"):
            for address in _strings(_below(tables, "external", key)):
                if match := re.match(r"(?:dep|pkg):(generic|virtual/\w+)/([\w.+-]+)", address):
                    yield _VIRTUAL.get(match[2])
                    names += [match[2]] if match[1] == "generic" else []
        cibuildwheel = _below(tables, "tool", "cibuildwheel")
        for table in (cibuildwheel, _below(cibuildwheel, "linux")):
            for key in ("before-all", "before-build"):
                listed = " ".join(_INSTALL.findall("\n".join(_strings(_below(table, key)))))
                names += [name for name in listed.split() if name.endswith(("-dev", "-devel"))]
        for name in names[:MAX_PACKAGES]:
            if not recipe.does_without(re.sub(r"-dev(el)?$", "", name)):
                yield from [package for package, _ in self.contents.find("prose", name)][:1]

    def _programs(self) -> Iterator[str]:
        """The programs that its setup.py has files for and names."""
        sdist = self.text.sdist
        requires, backend, _ = sdist.build_system()
        for program, ending in _PROGRAMS.items() if backend.startswith("setuptools") else ():
            has_file = any(path.endswith(ending) for path in sdist.paths)
            if has_file and not any(program in line.lower() for line in requires):
                quoted = rf"""["']({program}|[\w./-]+{re.escape(ending)})["']"""
                if re.search(quoted.encode(), self.text.setup_py):
                    yield program


def _library_word(name: str) -> str:
    """Guess how the symbols of a library start: xml2 and libxml/tree.h both give xml."""
    return re.sub(r"^lib|(lib)?([^a-z].*)?$", "", name.lower())


def _symbol_starts(name: str) -> set[str]:
    """Add the guess that a header's own name gives: sd_bus, for systemd/sd-bus.h."""
    stem = posixpath.basename(name).removesuffix(".h").lower()
    return {_library_word(name), *([stem.replace("-", "_")] if "-" in stem else [])}


def _below(table: Any, *keys: str) -> Any:
    for key in keys:
        table = table.get(key) if isinstance(table, dict) else None
    return table


def _strings(value: Any) -> list[str]:
    return [one for one in (value if isinstance(value, list) else [value]) if isinstance(one, str)]
