"""The nouns that every layer shares. All of them are immutable and serialise to JSON."""

import re
from datetime import UTC, date, datetime
from typing import Annotated, Any, Literal, Self

from packaging.requirements import Requirement
from packaging.version import Version
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from builder.errors import MachineError, Refusal
from builder.files import key_of
from builder.text import one_line, redact

RECORD_SUFFIX = ".record.json"


def _quantity(units: dict[str, int], example: str) -> BeforeValidator:
    def parse(value: object) -> object:
        if not isinstance(value, str):
            return value
        match = re.fullmatch(r"\s*(\d+(?:\.\d+)?)\s*([a-z]*)\s*", value.lower())
        if not match or match[2] not in units:
            raise ValueError(f"write it like {example}")
        amount = float(match[1]) * units[match[2]]
        return int(amount) if amount >= 1000 or amount.is_integer() else amount

    return BeforeValidator(parse)


def _version(text: str) -> str:
    return str(Version(text))


def _requirement(text: str) -> str:
    return str(Requirement(text))


_BYTES = {"": 1, "b": 1} | {
    prefix + suffix: 1024 ** (power + 1)
    for power, prefix in enumerate("kmgt")
    for suffix in ("", "b", "ib")
}
_SECONDS = {"": 1, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}

Bytes = Annotated[int, Field(ge=0), _quantity(_BYTES, '"512MiB" or "4GiB"')]
Seconds = Annotated[float, Field(gt=0, le=1e8), _quantity(_SECONDS, '90, "30m" or "2h"')]
# Values from records and workers end up in paths and commands, so their shapes are enforced.
Sha256 = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]
Name = Annotated[str, Field(pattern=r"^[a-z0-9][a-z0-9-]*$", max_length=200)]
TargetName = Annotated[str, Field(pattern=r"^[a-z0-9][a-z0-9._-]*$", max_length=60)]
FileName = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9._+! -]*$", max_length=230)]
DebName = Annotated[str, Field(pattern=r"^[a-z0-9][a-z0-9+.-]*[a-z0-9+]$")]
VersionText = Annotated[str, Field(max_length=100), AfterValidator(_version)]
RequirementText = Annotated[str, AfterValidator(_requirement)]
Status = Literal["built", "failed", "unsupported", "skipped", "error"]


class Model(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)

    def replace(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)

    @property
    def key(self) -> str:
        return key_of(self.model_dump(mode="json"))


class Strict(Model):
    """For what people write, where an unknown key is a typing mistake."""

    model_config = ConfigDict(extra="forbid")


class Artifact(Model):
    """An sdist or a wheel. A private one is never looked for on the public index."""

    name: Name
    version: VersionText
    filename: FileName
    sha256: Sha256
    private: bool = False


class Deb(Model):
    name: DebName
    version: str
    path: Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9._+~%:/-]*$")]
    sha256: Sha256


class Crate(Model):
    name: Annotated[str, Field(pattern=r"^[A-Za-z0-9_][A-Za-z0-9_-]*$")]
    version: Annotated[str, Field(pattern=r"^[0-9][A-Za-z0-9.+-]*$")]
    sha256: Sha256


class Target(Model):
    name: TargetName
    suite: Annotated[str, Field(pattern=r"^[a-z]+$")]
    python: str = "/usr/bin/python3"
    python_version: Annotated[str, Field(pattern=r"^3\.\d+\.\d+$")]
    glibc: Annotated[str, Field(pattern=r"^2\.\d+$")]
    gcc: int
    released: date
    runtime_packages: tuple[str, ...]
    build_packages: tuple[str, ...]
    rust_packages: tuple[str, ...]
    pip: Artifact
    image: str | None = None
    image_id: str | None = None

    @property
    def python_short(self) -> str:
        return self.python_version.rpartition(".")[0]


class Limits(Strict):
    time: Seconds = 6 * 3600
    memory: Annotated[Bytes, Field(ge=64 << 20)] = 8 << 30
    processes: int = Field(default=1024, ge=32)
    disk: Annotated[Bytes, Field(ge=1 << 20)] = 4 << 30
    log: Annotated[Bytes, Field(ge=1 << 10)] = 100 << 20
    wheel: Annotated[Bytes, Field(ge=1 << 10)] = 1 << 30


class Recipe(Strict):
    apt: tuple[DebName, ...] = ()
    requires: tuple[RequirementText, ...] = ()
    constraints: tuple[RequirementText, ...] = ()
    environment: dict[str, str] = {}
    config_settings: dict[str, str | tuple[str, ...]] = {}
    cflags: tuple[str, ...] = ()
    cxxflags: tuple[str, ...] = ()
    ldflags: tuple[str, ...] = ()
    patches: tuple[str, ...] = ()
    as_of: date | None = None
    cythonize: bool = False
    rust: bool = False
    accel: bool = True
    jobs: int | None = Field(default=None, ge=1)
    limits: Limits | None = Field(default=None, exclude=True)

    def merge(self, other: "Recipe") -> "Recipe":
        """Lists add up; any other value that `other` states wins."""
        changes: dict[str, Any] = {}
        for field in other.model_fields_set:
            ours, theirs = getattr(self, field), getattr(other, field)
            if isinstance(theirs, tuple):
                merged = dict.fromkeys(ours + theirs)
                theirs = tuple(sorted(merged) if field in ("apt", "requires") else merged)
            elif isinstance(theirs, dict):
                theirs = ours | theirs
            changes[field] = theirs
        return self.replace(**changes)


class LockedWheel(Artifact):
    """A build requirement. `lock` is set for one that is itself built from source."""

    lock: "Lock | None" = None


class Lock(Model):
    """Every input of one attempt, and nothing about the host."""

    format: Literal[1] = 1
    target: Target
    sdist: Artifact
    epoch: int
    as_of: datetime | None
    layers: tuple[tuple[Deb, ...], ...] = Field(min_length=2)
    wheels: tuple[LockedWheel, ...]
    crates: tuple[Crate, ...] = ()
    recipe: Recipe
    environment: dict[str, str]
    strip: bool = True

    @property
    def debs(self) -> list[Deb]:
        return [deb for layer in self.layers for deb in layer]


class ImportResult(Model):
    module: str
    result: Literal["ok", "noted", "broken"]
    detail: str = ""


class Provenance(Model):
    """How a wheel was built. None of this changes its bytes."""

    at: datetime
    builder: str
    host: str
    qemu: str | None
    native_tools: tuple[Deb, ...]
    jobs: int


class Record(Model):
    format: Literal[1] = 1
    name: Name
    version: VersionText
    target: TargetName
    filename: FileName
    sha256: Sha256
    untagged_filename: FileName
    untagged_sha256: Sha256
    build_tag: int | None = None
    lock: Lock
    apt_build: tuple[DebName, ...]
    apt_runtime: tuple[DebName, ...]
    files: dict[str, str]
    sections: dict[str, dict[str, str]]
    imports: tuple[ImportResult, ...]
    repairs: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    built_twice: bool = False
    built: Provenance
    index_url: str | None = None


class Job(Model):
    name: Name
    version: VersionText
    target: TargetName
    sdist: Artifact | None = None  # a local or private file; otherwise upstream's is used
    accel: bool = True
    skip_upstream_wheel: bool = False
    # Set for a remote worker, which must build with its coordinator's recipe and limits.
    recipe: Recipe | None = None
    limits: Limits | None = None

    @property
    def sdist_sha256(self) -> str | None:
        return self.sdist.sha256 if self.sdist else None

    def __str__(self) -> str:
        return f"{self.name} {self.version} ({self.target})"


class Verdict(Model):
    status: Status
    cause: Annotated[str, Field(pattern=r"^[a-z0-9-]{1,60}$")] | None = None
    detail: str | None = None
    subject: str | None = None
    remedy: str | None = None
    evidence: tuple[str, ...] = ()

    @classmethod
    def of(cls, error: Refusal | MachineError) -> "Verdict":
        refusal = error if isinstance(error, Refusal) else None
        return cls.model_validate(
            {
                "status": refusal.status if refusal else "error",
                "cause": error.cause,
                "detail": one_line(redact(error.message), 1000),
                "subject": refusal and refusal.subject and one_line(refusal.subject, 200),
                "remedy": error.remedy or None,
            }
        )


class Attempt(Model):
    verdict: Verdict
    seconds: float
    repair: str | None = None


class Outcome(Model):
    """What became of a job. The wheel and the log are files, at paths that the caller chose."""

    job: Job
    verdict: Verdict
    attempts: tuple[Attempt, ...] = ()
    lock: Lock | None = None
    record: Record | None = None
    seconds: float = 0
    timings: dict[str, float] = {}


class Needs(Model):
    """Not an outcome yet: build these first, then run the job again."""

    jobs: tuple[Job, ...] = Field(min_length=1, max_length=500)


def now() -> datetime:
    return datetime.now(UTC)
