"""The base class of all models."""

from datetime import UTC, datetime
from typing import Any, NamedTuple, Self

from pydantic import BaseModel, ConfigDict

from builder.keys import key_of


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
