"""What an sdist's sources and build scripts mention. They are searched, and never run."""

import functools
import re
from dataclasses import dataclass, field

from builder.resolve.sdist import Sdist

C_SOURCES = (".c", ".cc", ".cpp", ".cxx", ".h", ".hh", ".hpp")
_MAY_INCLUDE = (*C_SOURCES, ".i", ".pxd", ".pxi", ".py", ".pyx")
MAX_HEADERS, MAX_SCRIPTS = 5000, 4 << 20
_INCLUDE = re.compile(rb"""(?:#[ \t]*include[ \t]*|cdef extern from +["']?)[<"']([\w./+-]+\.h)""")
_BUILD_SCRIPT = re.compile(
    r"([^/]*(setup|build|compile)[^/]*/|[^/]*(setup|build|compile))[^/]*\.(py|cfg|rs)$"
    r"|(CMakeLists\.txt|meson\.build|Makefile[^/]*|configure\.ac|\.pyx)$"
)


@dataclass
class _Found:
    headers: set[bytes] = field(default_factory=set)
    scripts: bytearray = field(default_factory=bytearray)  # in lower case
    setup_py: bytes = b""


@dataclass(frozen=True)
class SdistText:
    sdist: Sdist

    @functools.cached_property
    def _found(self) -> _Found:
        """Search all in one pass, since unpacking the archive takes most of the time."""

        def is_wanted(path: str) -> bool:
            return path.endswith(_MAY_INCLUDE) or bool(_BUILD_SCRIPT.search(path))

        found = _Found()
        for path, data in self.sdist.read(is_wanted):
            if path.endswith(_MAY_INCLUDE) and len(found.headers) < MAX_HEADERS:
                found.headers.update(_INCLUDE.findall(data))
            if _BUILD_SCRIPT.search(path) and len(found.scripts) < MAX_SCRIPTS:
                # Cython's files name their libraries in comments at the top.
                found.scripts += (data[:1000] if path.endswith(".pyx") else data).lower()
            if path == "setup.py":
                found.setup_py = data
        return found

    @property
    def setup_py(self) -> bytes:
        return self._found.setup_py

    @property
    def included_headers(self) -> list[str]:
        """The headers that it includes, on any platform."""
        return sorted(map(bytes.decode, self._found.headers))

    @property
    def linked_libraries(self) -> list[str]:
        """The libraries that its scripts list for setuptools, on any platform."""
        lists = b" ".join(re.findall(rb"libraries\b[^\n]{0,200}", self._found.scripts))
        return sorted({name.decode() for name in re.findall(rb"""["'](\w[\w.+-]*)["']""", lists)})

    @functools.cached_property
    def sought_programs(self) -> set[str]:
        """The programs that its scripts look for on PATH."""
        found = re.findall(
            rb"""\b(?:which|find_executable)\(\s*["']([\w.+-]+)["']""", self._found.scripts
        )
        return set(map(bytes.decode, found))

    def scripts_mention(self, *words: str) -> bool:
        """Whether a build script has one of these words, or links a library of that name."""
        choices = "|".join(re.escape(word.lower()) for word in words)
        pattern = rf"(?<![\w-])(-l|lib)?({choices})(?![\w-])"
        return bool(words and re.search(pattern.encode(), self._found.scripts))
