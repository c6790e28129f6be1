"""A target is a Debian release on one processor, and its Python."""

import functools
from collections.abc import Iterable
from datetime import date
from typing import Annotated

from packaging import tags
from packaging.markers import Marker, UndefinedComparison, UndefinedEnvironmentName
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from pydantic import Field, PlainSerializer, PlainValidator

from builder.keys import key_of
from builder.model.architecture import (
    ARCHITECTURES,
    DEFAULT_ARCHITECTURE,
    TARGET_DATA,
    Architecture,
    architecture_named,
)
from builder.model.artifacts import Artifact
from builder.model.base import Model
from builder.model.fields import TargetName

# In JSON, an architecture is its name.
NamedArchitecture = Annotated[
    Architecture, PlainValidator(architecture_named), PlainSerializer(lambda one: one.machine)
]
ImageDigest = Annotated[str, Field(pattern=r"^\w[\w.:/-]*@sha256:[0-9a-f]{64}$", max_length=400)]


class Target(Model):
    """A system to build for. `image` is set for one that starts from the user's own image."""

    name: TargetName
    suite: Annotated[str, Field(pattern=r"^[a-z]+$")]
    architecture: NamedArchitecture = DEFAULT_ARCHITECTURE  # for a lock that does not say
    python: str = "/usr/bin/python3"
    python_version: Annotated[str, Field(pattern=r"^3\.\d+\.\d+$")]
    soabi: Annotated[str, Field(pattern=r"^cpython-3\d+t?-[\w-]+$")] | None = (
        None  # if not Debian's
    )
    glibc: Annotated[str, Field(pattern=r"^2\.\d+$")]
    gcc: int
    released: date
    runtime_packages: tuple[str, ...]
    build_packages: tuple[str, ...]
    rust_packages: tuple[str, ...]
    pip: Artifact
    image: str | None = None
    image_id: str | None = None
    image_digest: ImageDigest | None = None
    # Those of the image's variables that containers get. A lock that does not say gets them all.
    image_environment: dict[str, str] | None = None
    reported_machine: str | None = Field(default=None, exclude=True)  # only markers see this

    @property
    def key(self) -> str:
        """Name the target. Wheelhouses store this, so an added field counts only once it is set."""
        added = ("architecture", "image_digest", "image_environment", "soabi")
        unset = {name for name in added if getattr(self, name) == Target.model_fields[name].default}
        return key_of(self.model_dump(mode="json", exclude=unset))

    @property
    def release(self) -> "Target | None":
        """The shipped target of the same Debian release and processor, if there is one."""
        return shipped_target(self.suite, self.architecture)

    @property
    def has_widened_time(self) -> bool:
        """Whether time_t has 64 bits here, while the processor's own ABI gives it 32."""
        narrow = self.architecture.suites_with_32_bit_time
        return bool(narrow) and self.suite not in narrow

    @property
    def on_other_kernels(self) -> list["Target"]:
        """This system as markers see it under a 64-bit kernel, as on a Raspberry Pi 4 or 5."""
        return [
            self.replace(reported_machine=machine) for machine in self.architecture.other_machines
        ]

    @property
    def python_short(self) -> str:
        """The version without its patch level: 3.13."""
        return self.python_version.rpartition(".")[0]

    @property
    def python_digits(self) -> str:
        """The version as tags write it: 313."""
        return self.python_short.replace(".", "")

    @property
    def extension_tag(self) -> str:
        """What the names of extension modules have before .so: cpython-313-arm-linux-gnueabihf."""
        return self.soabi or f"cpython-{self.python_digits}-{self.architecture.triplet}"

    @property
    def abi(self) -> str:
        """The ABI tag of its wheels: cp313, or cp313t for a free-threaded Python."""
        return f"cp{self.extension_tag.split('-')[1]}"

    @property
    def python_name(self) -> str:
        """The name of its program and of its folders: python3.13, or python3.13t."""
        return f"python{self.python_short}{self.abi.lstrip('cp0123456789')}"

    @property
    def implied_packages(self) -> tuple[str, ...]:
        """What manylinux expects and every Debian has, as apt needs it. Our images have no apt."""
        return () if self.image else ("libstdc++6", "zlib1g")

    @property
    def tag_ranks(self) -> dict[tags.Tag, int]:
        """Every wheel tag that the target installs, ranked; lower is better."""
        return _tag_ranks(self.python_short, self.abi, self.glibc, self.architecture)

    def installs(self, wheel_tags: Iterable[tags.Tag]) -> bool:
        """Whether a wheel with these tags can be installed."""
        return not self.tag_ranks.keys().isdisjoint(wheel_tags)

    def accepts(self, requires_python: str | None) -> bool:
        """Whether a Requires-Python fits. Like pip, take a malformed one as no restriction."""
        return _accepts(requires_python, self.python_version)

    def applies(
        self,
        marker: Marker | None,
        extra: str = "",
        *,
        groups: frozenset[str] = frozenset(),
        extras: frozenset[str] = frozenset(),
    ) -> bool:
        """Evaluate an environment marker. `groups` and `extras` are those chosen of a pylock."""
        if marker is None:
            return True
        environment: dict[str, str | frozenset[str]] = {
            "dependency_groups": groups,
            "extra": extra,
            "extras": extras,
            "implementation_name": "cpython",
            "implementation_version": self.python_version,
            "os_name": "posix",
            "platform_machine": self.reported_machine or self.architecture.machine,
            "platform_python_implementation": "CPython",
            "platform_release": self.architecture.kernel,
            "platform_system": "Linux",
            "platform_version": "",
            "python_full_version": self.python_version,
            "python_version": self.python_short,
            "sys_platform": "linux",
        }
        try:
            return marker.evaluate(environment)
        except (UndefinedComparison, UndefinedEnvironmentName, KeyError, ValueError):
            return False


@functools.cache
def shipped_targets() -> dict[str, Target]:
    """The targets of images/targets.toml: by processor, and then oldest first."""
    targets = (
        Target.model_validate(
            {"name": suite + one.target_suffix, "suite": suite, "architecture": one.machine}
            | TARGET_DATA["defaults"]
            | TARGET_DATA["suites"][suite]
        )
        for one in ARCHITECTURES.values()
        for suite in one.suites
    )
    return {target.name: target for target in targets}


def shipped_target(suite: str, architecture: Architecture) -> Target | None:
    return shipped_targets().get(suite + architecture.target_suffix)


@functools.cache
def _tag_ranks(
    python: str, abi: str, glibc: str, architecture: Architecture
) -> dict[tags.Tag, int]:
    version = tuple(int(part) for part in python.split("."))
    interpreter = f"cp{version[0]}{version[1]}"
    minors = range(int(glibc.split(".")[1]), architecture.oldest_manylinux_glibc - 1, -1)
    systems = [*(f"manylinux_2_{minor}" for minor in minors), "manylinux2014", "linux"]
    platforms = [f"{system}_{architecture.machine}" for system in systems]
    ordered = [
        *tags.cpython_tags(version, [abi], platforms),
        *tags.compatible_tags(version, interpreter, platforms),
    ]
    return {tag: rank for rank, tag in reversed(list(enumerate(ordered)))}


@functools.lru_cache(4096)
def _accepts(requires_python: str | None, python_version: str) -> bool:
    try:
        return SpecifierSet(requires_python or "").contains(python_version, prereleases=True)
    except InvalidSpecifier:
        return True
