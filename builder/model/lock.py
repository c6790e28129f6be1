"""The lock: every input of a wheel. docs/formats.md describes each field."""

from collections.abc import Sequence
from datetime import datetime
from typing import Literal, Self

from pydantic import Field, model_serializer, model_validator

from builder.model.artifacts import Artifact, Crate, Deb
from builder.model.base import Model
from builder.model.download import Download
from builder.model.fields import Sha256
from builder.model.recipe import Recipe
from builder.model.target import Target

Layer = tuple[Deb, ...]


class Layers(Model):
    """The Debian packages of a build's image. In JSON this is a list of layers, lowest first."""

    runtime: Layer  # Python; empty where the target is the user's own image
    compilers: Layer
    extras: tuple[Layer, ...] = ()  # the target's own Rust, then the packages of the recipe

    @classmethod
    def of(cls, layers: Sequence[Layer]) -> Self:
        return cls.model_validate(layers)

    @property
    def all(self) -> tuple[Layer, ...]:
        return self.runtime, self.compilers, *self.extras

    @property
    def without_extras(self) -> tuple[Layer, ...]:
        """The plain build image, which every project on the target shares."""
        return self.runtime, self.compilers

    @model_validator(mode="before")
    @classmethod
    def _from_list(cls, value: object) -> object:
        if not isinstance(value, list | tuple):
            return value
        if len(value) < 2:
            raise ValueError("there must be at least two layers")
        runtime, compilers, *extras = value
        return {"runtime": runtime, "compilers": compilers, "extras": extras}

    @model_serializer
    def _to_list(self) -> tuple[Layer, ...]:
        return self.all


class LockedWheel(Artifact):
    """A build requirement. `lock` is set for one that is itself built from source."""

    lock: "Lock | None" = None


class LockedDownload(Download):
    """One of the recipe's sources, with the hash of the file that holds it."""

    sha256: Sha256


class Bundling(Model):
    """The step that makes a plain wheel self-contained.

    The lock's `procedure` is the plain wheel's. A change to the bytes that images/steps/bundle.py
    gives needs a number of its own here.
    """

    plain_sha256: Sha256  # of the wheel that the rest of the lock gives
    wheels: tuple[LockedWheel, ...]  # auditwheel, patchelf and what they need
    layers: Layers | None = None  # where the libraries come from, if not from the build's own
    is_required: bool = False  # the plain wheel would be wrong, so this one takes its place


class Lock(Model):
    """Every input of one attempt, and nothing about the host."""

    format: Literal[1] = 1
    procedure: int = Field(default=1, ge=1)
    target: Target
    sdist: Artifact
    epoch: int
    as_of: datetime | None
    layers: Layers
    wheels: tuple[LockedWheel, ...]
    crates: tuple[Crate, ...] = ()
    cargo_locks: dict[str, str] = {}  # by path; resolved for an sdist that has none
    sources: tuple[LockedDownload, ...] = ()
    cross_rust: tuple[Deb, ...] = ()  # Rust for x86-64, in place of the target's own layer
    recipe: Recipe
    environment: dict[str, str]
    strip: bool = True
    bundling: Bundling | None = None

    @property
    def all_wheels(self) -> tuple[LockedWheel, ...]:
        return self.wheels + (self.bundling.wheels if self.bundling else ())

    @property
    def bundled_from(self) -> str | None:
        """The hash of the plain wheel, if this is the lock of a second one beside that."""
        bundling = self.bundling
        return bundling.plain_sha256 if bundling and not bundling.is_required else None

    @property
    def debs(self) -> list[Deb]:
        """The packages that are installed in the build's image."""
        return [deb for layer in self.layers.all for deb in layer]

    @property
    def is_private(self) -> bool:
        """Whether any input is private, at any depth."""
        wheels = (one.private or (one.lock and one.lock.is_private) for one in self.all_wheels)
        return self.sdist.private or self.recipe.private or any(wheels)

    @property
    def digests(self) -> set[str]:
        """The hash of each input, and of the inputs of those that were built from source."""
        inputs: list[Artifact | Deb | Crate | LockedDownload] = [self.sdist, *self.all_wheels]
        inputs += [*self.debs, *self.bundling_debs, *self.cross_rust, *self.crates, *self.sources]
        nested = (wheel.lock.digests for wheel in self.all_wheels if wheel.lock)
        return {one.sha256 for one in inputs}.union(*nested)

    @property
    def bundling_layers(self) -> Layers:
        """The image whose libraries a self-contained wheel carries."""
        return self.bundling.layers if self.bundling and self.bundling.layers else self.layers

    @property
    def bundling_debs(self) -> list[Deb]:
        return [deb for layer in self.bundling_layers.all for deb in layer]

    @property
    def wheel_versions(self) -> dict[str, str]:
        return {wheel.name: wheel.version for wheel in self.wheels}
