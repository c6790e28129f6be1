"""The published wheels: their rows, and where their files are."""

import json
import sqlite3
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from packaging.version import Version

from builder.model.base import Release
from builder.model.record import RECORD_SUFFIX, Record
from builder.store.database import Database, columns_for
from builder.store.stale import Page, StalePages
from builder.text import one_line


@dataclass(frozen=True)
class Wheel:
    """A published wheel."""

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
        values = columns_for(cls, row)
        values |= {key: json.loads(row[key]) for key in ("requires", "apt_runtime")}
        values["verified"] = None if row["verified"] is None else bool(row["verified"])
        return cls(root, **values)

    @property
    def release(self) -> Release:
        return Release(self.target, self.name, self.version)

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


class Wheels:
    def __init__(self, root: Path, db: Database, stale: StalePages) -> None:
        self._root, self._db, self._stale = root, db, stale

    def _where(self, condition: str, *values: object) -> list[Wheel]:
        rows = self._db.all(f"SELECT * FROM wheels WHERE {condition}", *values)
        return [Wheel.of(self._root, row) for row in rows]

    def all(self) -> list[Wheel]:
        return self._where("1 ORDER BY id")

    def get(self, wheel_id: int | None) -> Wheel | None:
        return next(iter(self._where("id = ?", wheel_id)), None)

    def of_project(self, name: str, target: str | None = None) -> list[Wheel]:
        """List a project's wheels, oldest first."""
        found = self._where("name = ? ORDER BY id", name)
        return [wheel for wheel in found if target in (None, wheel.target)]

    def of_release(self, release: Release) -> list[Wheel]:
        found = self.of_project(release.name, release.target)
        return [wheel for wheel in found if Version(wheel.version) == Version(release.version)]

    def best(self, release: Release, sdist_sha256: str | None = None) -> Wheel | None:
        """Find the wheel that an installer would take: not yanked if possible, and the newest."""
        found = [w for w in self.of_release(release) if sdist_sha256 in (None, w.sdist_sha256)]
        return max(found, key=lambda wheel: (wheel.yanked is None, wheel.id), default=None)

    def due_for_verification(self, published: float, verified: float, count: int) -> list[Wheel]:
        """List wheels from before these two times, the longest unverified first."""
        condition = "published < ? AND verified_at < ? AND yanked IS NULL"
        return self._where(
            f"{condition} ORDER BY verified_at, id LIMIT ?", published, verified, count
        )

    def count_by_target(self) -> dict[str, int]:
        return self._db.pairs("SELECT target, count(*) FROM wheels GROUP BY target")

    def project_names(self, target: str) -> list[str]:
        query = "SELECT DISTINCT name FROM wheels WHERE target = ? ORDER BY name"
        return self._db.column(query, target)

    def set_verified(self, wheel: Wheel, verified: bool | None) -> None:
        """Note a verification. None only moves the wheel to the back of the line."""
        with self._db.transaction():
            self._db.run(
                "UPDATE wheels SET verified = coalesce(?, verified), verified_at = ? WHERE id = ?",
                *(verified, time.time(), wheel.id),
            )
            self._stale.mark(Page.PROJECT, wheel.name)

    def set_yanked(self, wheel: Wheel, reason: str | None, by: Literal["user", "upstream"]) -> None:
        """Yank a wheel, or with no reason unyank it."""
        with self._db.transaction():
            self._db.run(
                "UPDATE wheels SET yanked = ?, yanked_by = ? WHERE id = ?",
                *(reason and one_line(reason), by, wheel.id),
            )
            self._stale.mark(Page.PROJECT, wheel.name)
