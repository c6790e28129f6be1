"""The record that is published beside each wheel. docs/formats.md describes each field."""

from datetime import datetime
from typing import Literal

from builder.model.base import (
    DebName,
    FileName,
    Model,
    Name,
    Release,
    Sha256,
    TargetName,
    VersionText,
)
from builder.model.inputs import Deb
from builder.model.lock import Lock

RECORD_SUFFIX = ".record.json"


class ImportResult(Model):
    """How one module fared in the import test. `noted` is a failure that is not its own."""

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
    """A wheel, its lock, and what was found when it was built."""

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

    @property
    def release(self) -> Release:
        return Release(self.target, self.name, self.version)
