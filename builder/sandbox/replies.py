"""What the scripts in images/ tell the host. A package's code can forge any of it."""

import functools
from typing import Annotated, Literal

from pydantic import Field, JsonValue, TypeAdapter

from builder.model.base import Model
from builder.model.causes import Cause


class SentFile(Model):
    """Its bytes follow. The name is a claim, and never used as a path."""

    kind: Literal["file", "cache"]
    name: str
    size: int


class Milestone(Model):
    kind: Literal["ended", "installed"]


class Requires(Model):
    """What the build backend asks for at run time."""

    kind: Literal["requires"]
    lines: tuple[str, ...]


class NeedsEmulation(Model):
    kind: Literal["needs-emulation"]
    tool: str
    reason: str


class LimitMet(Model):
    kind: Literal["limit"]
    cause: Literal[Cause.OUT_OF_MEMORY, Cause.DISK_LIMIT, Cause.PROCESS_LIMIT]


class Owners(Model):
    kind: Literal["owners"]
    packages: dict[str, str]  # by library


class Bundled(Model):
    kind: Literal["bundled"]
    packages: tuple[str, ...]
    unlicensed: tuple[str, ...]  # libraries


class ImportAnswer(Model):
    kind: Literal["import"]
    result: Literal["ok", "noted", "broken", "skipped"]
    detail: str
    missing: str | None = None  # a module that was not found


class CargoLock(Model):
    kind: Literal["cargo-lock"]
    path: str
    text: str


class MissingCrate(Model):
    kind: Literal["missing-crate"]
    name: Annotated[str, Field(pattern=r"^[a-z0-9_][a-z0-9_-]{0,63}$")]


class Comparison(Model):
    """What a tool gave in each mode. `native` is None if that one did not run."""

    kind: Literal["comparison"] = "comparison"
    emulated: JsonValue
    native: JsonValue
    shim: dict[str, str] = {}  # more variables that the native one needs


class PythonFacts(Model):
    kind: Literal["python-facts"]
    is_native: bool
    facts: str


class ImagePython(Model):
    kind: Literal["image-python"]
    implementation: str
    path: str
    version: tuple[int, int, int]
    glibc: str
    environment: dict[str, str] = {}  # what it took to start it, as the host found


Message = (
    SentFile
    | Milestone
    | Requires
    | NeedsEmulation
    | LimitMet
    | Owners
    | Bundled
    | ImportAnswer
    | CargoLock
    | MissingCrate
    | Comparison
    | PythonFacts
    | ImagePython
)


@functools.cache
def messages() -> TypeAdapter[Message]:
    return TypeAdapter(Annotated[Message, Field(discriminator="kind")])
