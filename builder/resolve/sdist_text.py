"""What an sdist's sources and build scripts mention. They are searched, and never run."""

import functools
import re
from dataclasses import dataclass

from builder.resolve.sdist import Sdist

C_SOURCES = (".c", ".cc", ".cpp", ".cxx", ".h", ".hh", ".hpp")
MAX_HEADERS, MAX_SCRIPTS = 5000, 4 << 20
_INCLUDE = re.compile(rb"""(?:#[ \t]*include[ \t]*|cdef extern from +["']?)[<"']([\w./+-]+\.h)""")
_BUILD_SCRIPT = re.compile(
    r"([^/]*(setup|build|compile)[^/]*/|[^/]*(setup|build|compile))[^/]*\.(py|cfg|rs)$"
    r"|(CMakeLists\.txt|meson\.build|Makefile[^/]*|configure\.ac|\.pyx)$"
)


@dataclass(frozen=True)
class SdistText:
    sdist: Sdist

    @functools.cached_property
    def included_headers(self) -> list[str]:
        """The headers that it includes, on any platform."""
        kinds, found = (*C_SOURCES, ".i", ".pxd", ".pxi", ".py", ".pyx"), set[bytes]()
        for _, data in self.sdist.read(lambda path: path.endswith(kinds)):
            if len(found) < MAX_HEADERS:
                found.update(_INCLUDE.findall(data))
        return sorted(map(bytes.decode, found))

    @property
    def linked_libraries(self) -> list[str]:
        """The libraries that its scripts list for setuptools, on any platform."""
        lists = b" ".join(re.findall(rb"libraries\b[^\n]{0,200}", self._scripts))
        return sorted({name.decode() for name in re.findall(rb"""["'](\w[\w.+-]*)["']""", lists)})

    @functools.cached_property
    def sought_programs(self) -> set[str]:
        """The programs that its scripts look for on PATH."""
        found = re.findall(
            rb"""\b(?:which|find_executable)\(\s*["']([\w.+-]+)["']""", self._scripts
        )
        return set(map(bytes.decode, found))

    @functools.cached_property
    def _scripts(self) -> bytes:
        text = bytearray()
        for path, data in self.sdist.read(lambda path: bool(_BUILD_SCRIPT.search(path))):
            if len(text) < MAX_SCRIPTS:
                # Cython's files name their libraries in comments at the top.
                text += data[:1000] if path.endswith(".pyx") else data
        return bytes(text).lower()

    def scripts_mention(self, *words: str) -> bool:
        """Whether a build script has one of these words, or links a library of that name."""
        choices = "|".join(re.escape(word.lower()) for word in words)
        pattern = rf"(?<![\w-])(-l|lib)?({choices})(?![\w-])"
        return bool(words and re.search(pattern.encode(), self._scripts))
