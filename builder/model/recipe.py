"""How to build one project: its recipe, and the limits on its containers."""

import fnmatch
from datetime import date
from typing import Annotated, Any

from pydantic import Field

from builder.model.base import Strict
from builder.model.download import PinnedDownload
from builder.model.fields import Bytes, DebName, Name, RequirementText, Seconds

# A compiler flag, in which * stands for anything. It becomes part of a shell script.
FlagPattern = Annotated[str, Field(pattern=r"^-[A-Za-z0-9_=.,+*/-]+$")]
PROGRAM_PATH = r"^/(opt|usr/local)(/[A-Za-z0-9][A-Za-z0-9_.+-]{0,50}){1,6}$"
ProgramPath = Annotated[str, Field(pattern=PROGRAM_PATH)]
STATIC_CXX = "-static-libstdc++"  # in `ldflags`, although it is GCC's flag and not the linker's
# These turn errors that may mean wrong code into warnings, which are judged after the build.
MIXED_POINTERS = "-Wno-error=incompatible-pointer-types"
POINTERS_AS_INTS = "-Wno-error=int-conversion"
BOUNDS_FLAGS = frozenset({"-Wno-error=array-bounds", "-Wno-error=free-nonheap-object"})
MAX_SOURCES = 200
_FLAGS = ("cflags", "cxxflags", "ldflags")


class Limits(Strict):
    """What one container may use."""

    time: Seconds = 6 * 3600
    memory: Annotated[Bytes, Field(ge=64 << 20)] = 8 << 30
    processes: int = Field(default=1024, ge=32)
    disk: Annotated[Bytes, Field(ge=1 << 20)] = 4 << 30
    log: Annotated[Bytes, Field(ge=1 << 10)] = 100 << 20
    wheel: Annotated[Bytes, Field(ge=1 << 10)] = 1 << 30


class Recipe(Strict):
    """Changes to a plain build. docs/recipes.md describes each key."""

    apt: tuple[DebName, ...] = ()
    apt_runtime: tuple[DebName, ...] = ()
    requires: tuple[RequirementText, ...] = ()
    constraints: tuple[RequirementText, ...] = ()
    environment: dict[str, str] = {}
    config_settings: dict[str, str | tuple[str, ...]] = {}
    cflags: tuple[str, ...] = ()
    cxxflags: tuple[str, ...] = ()
    ldflags: tuple[str, ...] = ()
    drop_flags: tuple[FlagPattern, ...] = ()
    program_paths: tuple[ProgramPath, ...] = ()
    patches: tuple[str, ...] = ()
    sources: tuple[PinnedDownload, ...] = Field(default=(), max_length=MAX_SOURCES)
    proxy: bool = False
    private: bool = False
    before_build: tuple[str, ...] = ()
    folder: Name | None = None
    without: tuple[str, ...] = ()
    as_of: date | None = None
    cythonize: bool = False
    rust: bool = False
    accel: bool = True
    jobs: int | None = Field(default=None, ge=1)
    limits: Limits | None = Field(default=None, exclude=True)

    @property
    def has_proxy(self) -> bool:
        """Whether the sandbox has a proxy of its own, which answers the build's downloads."""
        return self.proxy or any(source.is_served for source in self.sources)

    @property
    def waives_errors(self) -> bool:
        """Whether the compiler's warnings decide if the wheel is right."""
        in_c = MIXED_POINTERS in self.cflags or POINTERS_AS_INTS in self.cflags
        return in_c or BOUNDS_FLAGS.issubset(self.cxxflags)

    def does_without(self, name: str) -> bool:
        """Whether `without` has a module or a library, in any case and with or without "lib"."""
        plain = (one.lower().removeprefix("lib") for one in self.without)
        return any(fnmatch.fnmatchcase(name.lower().removeprefix("lib"), one) for one in plain)

    def merge(self, other: "Recipe") -> "Recipe":
        """Apply `other` on top: lists add up, and any other value that it states wins."""
        changes: dict[str, Any] = {}
        for field in other.model_fields_set:
            ours, theirs = getattr(self, field), getattr(other, field)
            if field in _FLAGS:  # a word such as -include may repeat, so only a whole run counts
                runs = (ours[start : start + len(theirs)] for start in range(len(ours)))
                theirs = ours if theirs in runs else ours + theirs
            elif isinstance(theirs, tuple):
                merged = dict.fromkeys(ours + theirs)
                theirs = tuple(sorted(merged) if field in ("apt", "requires") else merged)
            elif isinstance(theirs, dict):
                theirs = ours | theirs
            changes[field] = theirs
        return self.replace(**changes)
