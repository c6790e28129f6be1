"""The wheels that were removed. They stay known, so that their file names are never reused."""

from packaging.version import Version

from builder.model import Job, Release
from builder.store.database import Database
from builder.store.decisions import Decisions, Removal
from builder.store.wheels import Wheel


class Tombstones:
    def __init__(self, db: Database, decisions: Decisions) -> None:
        self._db, self._decisions = db, decisions

    def add(self, wheel: Wheel) -> None:
        values = wheel.model_dump(include={"name", *Removal.model_fields})
        with self._db.transaction():
            self._db.run(
                "DELETE FROM removals WHERE (name, target, filename) = (?, ?, ?)",
                *(wheel.name, wheel.target, wheel.filename),
            )
            self._db.insert("removals", **values)
            self._decisions.save(wheel.name)

    def of_release(self, release: Release) -> list[Removal]:
        query = "SELECT * FROM removals WHERE name = ? AND target = ?"
        found = self._db.models(Removal, query, release.name, release.target)
        return [one for one in found if Version(one.version) == Version(release.version)]

    def versions(self, name: str, target: str) -> list[str]:
        query = "SELECT version FROM removals WHERE name = ? AND target = ?"
        return self._db.column(query, name, target)

    def bars(self, job: Job) -> bool:
        """Whether only a person may ask for this job. A corrected private sdist is a new thing."""
        removed = self.of_release(job.release)
        return any(job.sdist is None or job.sdist.sha256 == one.sdist_sha256 for one in removed)

    def has_sdist(self, name: str, digest: str) -> bool:
        query = "SELECT 1 FROM removals WHERE name = ? AND sdist_sha256 = ?"
        return self._db.one(query, name, digest) is not None
