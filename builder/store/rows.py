"""Builds and wheels, as the database has them."""

import json
import sqlite3
import zlib
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from builder.model import RECORD_SUFFIX, Outcome, Record


def _values(kind: Any, row: sqlite3.Row) -> dict[str, Any]:
    return {field.name: row[field.name] for field in fields(kind) if field.name != "root"}


@dataclass(frozen=True)
class Wheel:
    root: Path
    id: int
    target: str
    name: str
    version: str
    filename: str
    size: int
    sha256: str
    untagged_sha256: str
    sdist_sha256: str
    metadata_sha256: str
    record_sha256: str
    private: bool
    requires_python: str | None
    summary: str | None
    requires: list[str]
    apt_runtime: list[str]
    published: float
    yanked: str | None
    yanked_by: str | None
    verified: bool | None
    verified_at: float

    @classmethod
    def of(cls, root: Path, row: sqlite3.Row) -> "Wheel":
        values = _values(cls, row)
        values |= {key: json.loads(row[key]) for key in ("requires", "apt_runtime")}
        values["verified"] = None if row["verified"] is None else bool(row["verified"])
        return cls(root, **values)

    @property
    def path(self) -> Path:
        return self.root / "wheels" / self.target / self.name / self.filename

    @property
    def record_path(self) -> Path:
        return self.path.with_name(self.filename + RECORD_SUFFIX)

    @property
    def files(self) -> dict[Path, str]:
        """The wheel and its two companions, with their hashes."""
        return {
            self.path: self.sha256,
            self.path.with_name(f"{self.filename}.metadata"): self.metadata_sha256,
            self.record_path: self.record_sha256,
        }

    def record(self) -> Record:
        return Record.model_validate_json(self.record_path.read_bytes())


@dataclass(frozen=True)
class Build:
    root: Path
    id: int
    target: str
    name: str
    version: str
    status: str
    cause: str | None
    detail: str | None
    subject: str | None
    finished: float
    seconds: float
    log: str
    wheel: int | None
    circumstances: str
    outcome: bytes

    @classmethod
    def of(cls, root: Path, row: sqlite3.Row) -> "Build":
        return cls(root, **_values(cls, row))

    @property
    def log_path(self) -> Path:
        return self.root / self.log

    def details(self) -> Outcome:
        return Outcome.model_validate_json(zlib.decompress(self.outcome))
