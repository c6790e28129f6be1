"""What the watcher remembers between polls."""

import json
import time
from collections.abc import Iterable

from builder.model import Model
from builder.store.database import Database, decoding


class Pending(Model):
    """A project whose page has yet to show the serial or version that was announced."""

    name: str
    serial: int | None
    version: str | None
    is_new: bool
    noticed: float


class WatchState:
    def __init__(self, db: Database) -> None:
        self._db = db

    def project(self, name: str) -> tuple[int | None, set[str] | None]:
        """Read the highest serial seen, and the versions that were old when watching began."""
        row = self._db.one("SELECT serial, baseline FROM projects WHERE name = ?", name)
        if row is None:
            return None, None
        with decoding(self._db.path):
            return row[0], None if row[1] is None else set(json.loads(row[1]))

    def check(self) -> None:
        """Raise DamagedData if a baseline cannot be read."""
        for name in self._db.column("SELECT name FROM projects WHERE baseline IS NOT NULL"):
            self.project(name)

    def saw(self, name: str, serial: int | None, baseline: Iterable[str] | None) -> None:
        """Note a look at a project. Its first baseline stands for good."""
        versions = None if baseline is None else json.dumps(sorted(baseline))
        self._db.run(
            "INSERT INTO projects (name, serial, baseline, checked) VALUES (?1, ?2, ?3, ?4)"
            " ON CONFLICT DO UPDATE SET serial = coalesce(?2, serial),"
            " baseline = coalesce(baseline, ?3), checked = ?4",
            *(name, serial, versions, time.time()),
        )

    def forget_serials(self) -> None:
        with self._db.transaction():
            self._db.run("UPDATE projects SET serial = NULL")
            self._db.run("DELETE FROM pending")
            self._db.run("DELETE FROM state WHERE key LIKE 'root.%'")

    def longest_unchecked(self, count: int, older_than: float) -> list[str]:
        """List published projects whose pages have not been read for the longest."""
        return self._db.column(
            "SELECT DISTINCT name FROM wheels LEFT JOIN projects USING (name)"
            " WHERE NOT private_sdist AND coalesce(checked, 0) < ? ORDER BY checked LIMIT ?",
            *(time.time() - older_than, count),
        )

    def expect(self, name: str, serial: int | None, version: str | None, is_new: bool) -> None:
        """Keep looking at a project until its page shows that serial and version."""
        self._db.run(
            "INSERT INTO pending (name, serial, version, is_new, noticed)"
            " VALUES (?1, ?2, ?3, ?4, ?5)"
            " ON CONFLICT DO UPDATE SET serial = coalesce(?2, serial),"
            " version = coalesce(?3, version), noticed = ?5",
            *(name, serial, version, is_new, time.time()),
        )

    def pending(self, count: int) -> list[Pending]:
        query = "SELECT * FROM pending ORDER BY tried, serial DESC LIMIT ?"
        return self._db.models(Pending, query, count)

    def tried(self, name: str, *, settled: bool) -> None:
        if settled:
            self._db.run("DELETE FROM pending WHERE name = ?", name)
        else:
            self._db.run("UPDATE pending SET tried = ? WHERE name = ?", time.time(), name)

    def want_dependencies(self, target: str, requirement: str) -> None:
        """Note a watched release whose runtime dependencies are to be built."""
        self._db.run("INSERT OR IGNORE INTO closures VALUES (?, ?, 0)", target, requirement)

    def wanted_dependencies(self) -> list[tuple[str, str]]:
        rows = self._db.all("SELECT target, requirement FROM closures WHERE done = 0 LIMIT 200")
        return [(row[0], row[1]) for row in rows]

    def dependencies_done(self, target: str, requirement: str) -> None:
        query = "UPDATE closures SET done = 1 WHERE (target, requirement) = (?, ?)"
        self._db.run(query, target, requirement)
