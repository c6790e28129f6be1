"""The checked types of the models' fields."""

import re
from typing import Annotated

from packaging.requirements import Requirement
from packaging.version import Version
from pydantic import AfterValidator, BeforeValidator, Field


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
VersionText = Annotated[str, Field(max_length=100), AfterValidator(lambda v: str(Version(v)))]
RequirementText = Annotated[str, AfterValidator(lambda text: str(Requirement(text)))]
