"""The files that a lock can name, each by its hash."""

from typing import Annotated

from pydantic import Field

from builder.model.base import Model
from builder.model.fields import DebName, FileName, Name, Sha256, VersionText


class Artifact(Model):
    """An sdist or a wheel. A private one is never looked for on the public index."""

    name: Name
    version: VersionText
    filename: FileName
    sha256: Sha256
    private: bool = False


class Deb(Model):
    """A Debian package. `path` is relative to the root of a mirror, or of its `repository`."""

    name: DebName
    version: str
    path: Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9._+~%:/-]*$")]
    sha256: Sha256
    repository: str | None = Field(default=None, exclude_if=lambda address: address is None)


class Crate(Model):
    """A Rust crate from cargo's default registry."""

    name: Annotated[str, Field(pattern=r"^[A-Za-z0-9_][A-Za-z0-9_-]*$")]
    version: Annotated[str, Field(pattern=r"^[0-9][A-Za-z0-9.+-]*$")]
    sha256: Sha256
