"""What is known of a project as a whole: whether its name is private, or it is in quarantine."""

from collections.abc import Collection

from packaging.version import Version

from builder.store.database import Database
from builder.store.decisions import Decisions, PrivateFile
from builder.store.stale import Page, StalePages
from builder.upstream import File, Project


class Projects:
    def __init__(self, db: Database, stale: StalePages, decisions: Decisions) -> None:
        self._db, self._stale, self._decisions = db, stale, decisions

    def is_private(self, name: str) -> bool:
        return bool(self._db.value("SELECT private FROM projects WHERE name = ?", name))

    def private_names(self) -> list[str]:
        return self._db.column("SELECT name FROM projects WHERE private ORDER BY name")

    def mark_private(self, name: str) -> None:
        """Mark a name. It stays marked: removing a private file must not open it to strangers."""
        if self.is_private(name):
            return
        with self._db.transaction():
            self._db.run(
                "INSERT INTO projects (name, private) VALUES (?, 1)"
                " ON CONFLICT DO UPDATE SET private = 1, serial = NULL, quarantined = 0",
                name,
            )
            self._decisions.save(name)

    def forget_private(self, name: str) -> None:
        """Undo a mark, and forget the name's sdists and all that was seen of its page."""
        with self._db.transaction():
            self._db.run("DELETE FROM projects WHERE name = ?", name)
            self._db.run("DELETE FROM private_files WHERE name = ?", name)
            self._db.run("DELETE FROM state WHERE key = 'private.folder'")  # so it is read again
            self._decisions.save(name)

    def add_private(self, file: File) -> None:
        with self._db.transaction():
            self.mark_private(file.name)
            self._db.run(
                "INSERT OR REPLACE INTO private_files VALUES (?, ?, ?, ?)",
                *(file.name, str(file.version), file.filename, file.hashes["sha256"]),
            )
            self._decisions.save(file.name)

    def private_files(self, name: str) -> list[File] | None:
        """List the sdists of a private name, or return None for any other name."""
        if not self.is_private(name):
            return None
        rows = self._db.models(PrivateFile, "SELECT * FROM private_files WHERE name = ?", name)
        return [
            File(name, Version(one.version), one.filename, "", {"sha256": one.sha256}, private=True)
            for one in rows
        ]

    def drop_private_files(self, name: str, digests: Collection[str]) -> None:
        for file in self.private_files(name) or ():
            if (digest := file.hashes["sha256"]) in digests:
                self._db.run(
                    "DELETE FROM private_files WHERE name = ? AND sha256 = ?", name, digest
                )
        self._decisions.save(name)

    def with_private_files(self) -> list[str]:
        return self._db.column("SELECT DISTINCT name FROM private_files")

    def private_digests(self) -> set[str]:
        return set(self._db.column("SELECT sha256 FROM private_files"))

    def note_status(self, project: Project) -> None:
        """Follow a page into or out of quarantine, unless a newer page has been seen."""
        name = project.name
        row = self._db.one("SELECT quarantined, serial FROM projects WHERE name = ?", name)
        quarantined, serial = row or (False, None)
        older = project.serial is not None and project.serial < (serial or 0)
        if older or bool(quarantined) == project.quarantined:
            return
        with self._db.transaction():
            self._db.run(
                "INSERT INTO projects (name, quarantined, serial) VALUES (?1, ?2, ?3)"
                " ON CONFLICT DO UPDATE SET quarantined = ?2, serial = coalesce(?3, serial)",
                *(name, project.quarantined, project.serial),
            )
            self._decisions.save(name)
            self._stale.mark(Page.PROJECT, name)
            self._stale.mark(Page.ROOT)
            query = "SELECT untagged_sha256 FROM wheels WHERE name = ?"
            for digest in self._db.column(query, name):
                self._stale.mark(Page.INPUT, digest)
