"""The base class of all models, and the checked types of their fields."""

import re
from datetime import UTC, datetime
from typing import Annotated, Any, NamedTuple, Self

from packaging.requirements import Requirement
from packaging.version import Version
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from builder.keys import key_of


def _quantity(units: dict[str, int], example: str) -> BeforeValidator:
    """Parse a number with a unit, such as "4GiB" or "30m"."""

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


class Model(BaseModel):
    """An immutable value that serialises to JSON."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    def replace(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)

    @property
    def key(self) -> str:
        return key_of(self.model_dump(mode="json"))


class Strict(Model):
    """A model that people write, where an unknown key is a typing mistake."""

    model_config = ConfigDict(extra="forbid")


def now() -> datetime:
    return datetime.now(UTC)


class Release(NamedTuple):
    """One version of a project on one target. The queue holds at most one job for each."""

    target: str
    name: str
    version: str
