"""Which names are private, and the sdists that the private folder has supplied."""

from packaging.version import Version

from builder.store.database import Database
from builder.upstream.pages import File


class Projects:
    def __init__(self, db: Database) -> None:
        self._db = db

    def mark_private(self, name: str) -> None:
        """Mark a name for good: removing a private file must not open its name to strangers."""
        self._db.run(
            "INSERT INTO projects (name, private) VALUES (?, 1)"
            " ON CONFLICT DO UPDATE SET private = 1, serial = NULL WHERE NOT private",
            name,
        )

    def add_private(self, file: File) -> None:
        with self._db.transaction():
            self.mark_private(file.name)
            self._db.run(
                "INSERT OR REPLACE INTO private_files VALUES (?, ?, ?, ?)",
                *(file.name, str(file.version), file.filename, file.hashes["sha256"]),
            )

    def private_files(self, name: str) -> list[File] | None:
        """List the sdists of a private name, or return None for any other name."""
        if not self._db.value("SELECT private FROM projects WHERE name = ?", name):
            return None
        query = "SELECT version, filename, sha256 FROM private_files WHERE name = ?"
        return [
            File(name, Version(version), filename, "", {"sha256": digest}, private=True)
            for version, filename, digest in self._db.all(query, name)
        ]

    def with_private_files(self) -> list[str]:
        return self._db.column("SELECT DISTINCT name FROM private_files")
