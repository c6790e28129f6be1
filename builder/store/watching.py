"""What the watcher remembers between polls."""

import json
import sqlite3
import time
from collections.abc import Iterable

from packaging.version import Version

from builder.store.results import Store
from builder.upstream.pages import File


class Memory:
    def __init__(self, store: Store) -> None:
        self.store, self.db = store, store.db

    def project(self, name: str) -> tuple[int | None, set[str] | None]:
        """The highest serial seen, and the versions that were old when watching began."""
        row = self.db.one("SELECT serial, baseline FROM projects WHERE name = ?", name)
        if row is None:
            return None, None
        return row[0], None if row[1] is None else set(json.loads(row[1]))

    def saw(self, name: str, serial: int | None, baseline: Iterable[str] | None) -> None:
        self.db.run(
            "INSERT INTO projects (name, serial, baseline, checked) VALUES (?1, ?2, ?3, ?4)"
            " ON CONFLICT DO UPDATE SET serial = coalesce(?2, serial),"
            " baseline = coalesce(baseline, ?3), checked = ?4",
            *(
                name,
                serial,
                None if baseline is None else json.dumps(sorted(baseline)),
                time.time(),
            ),
        )

    def forget_serials(self) -> None:
        with self.db.transaction():
            self.db.run("UPDATE projects SET serial = NULL")
            self.db.run("DELETE FROM pending")
            self.db.run("DELETE FROM state WHERE key LIKE 'root.%'")

    def longest_unchecked(self, count: int, older_than: float) -> list[str]:
        return self.db.column(
            "SELECT DISTINCT name FROM wheels LEFT JOIN projects USING (name)"
            " WHERE NOT wheels.private AND coalesce(checked, 0) < ? ORDER BY checked LIMIT ?",
            *(time.time() - older_than, count),
        )

    def expect(self, name: str, serial: int | None, version: str | None, is_new: bool) -> None:
        """Keep looking at a project until its page shows that serial and version."""
        self.db.run(
            "INSERT INTO pending (name, serial, version, is_new, noticed)"
            " VALUES (?1, ?2, ?3, ?4, ?5)"
            " ON CONFLICT DO UPDATE SET serial = coalesce(?2, serial),"
            " version = coalesce(?3, version), noticed = ?5",
            *(name, serial, version, is_new, time.time()),
        )

    def pending(self, count: int) -> list[sqlite3.Row]:
        return self.db.all("SELECT * FROM pending ORDER BY tried, serial DESC LIMIT ?", count)

    def tried(self, name: str, *, settled: bool) -> None:
        if settled:
            self.db.run("DELETE FROM pending WHERE name = ?", name)
        else:
            self.db.run("UPDATE pending SET tried = ? WHERE name = ?", time.time(), name)

    def mark_private(self, name: str) -> None:
        """For good: removing a private file must not open its name to strangers."""
        self.db.run(
            "INSERT INTO projects (name, private) VALUES (?, 1)"
            " ON CONFLICT DO UPDATE SET private = 1, serial = NULL WHERE NOT private",
            name,
        )

    def add_private(self, file: File) -> None:
        with self.db.transaction():
            self.mark_private(file.name)
            self.db.run(
                "INSERT OR REPLACE INTO private_files VALUES (?, ?, ?, ?)",
                *(file.name, str(file.version), file.filename, file.hashes["sha256"]),
            )

    def private_files(self, name: str) -> list[File] | None:
        if not self.db.value("SELECT private FROM projects WHERE name = ?", name):
            return None
        rows = self.db.all(
            "SELECT version, filename, sha256 FROM private_files WHERE name = ?", name
        )
        return [
            File(name, Version(version), filename, "", {"sha256": digest}, private=True)
            for version, filename, digest in rows
        ]

    def private_names(self) -> list[str]:
        return self.db.column("SELECT DISTINCT name FROM private_files")

    def want_closure(self, target: str, requirement: str) -> None:
        self.db.run("INSERT OR IGNORE INTO closures VALUES (?, ?, 0)", target, requirement)

    def open_closures(self) -> list[tuple[str, str]]:
        rows = self.db.all("SELECT target, requirement FROM closures WHERE done = 0 LIMIT 200")
        return [(row[0], row[1]) for row in rows]

    def close_closure(self, target: str, requirement: str) -> None:
        query = "UPDATE closures SET done = 1 WHERE (target, requirement) = (?, ?)"
        self.db.run(query, target, requirement)
