"""SQLite, shared by threads and processes."""

import contextlib
import dataclasses
import sqlite3
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from builder import files
from builder.errors import MachineError
from builder.store.schema import MIGRATIONS


class Database:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._local = threading.local()
        self._writing = threading.RLock()  # SQLite's own wait for a lock is a slow poll
        with files.locked(path.parent / "run" / "migrate"):
            self._migrate()

    @property
    def _connection(self) -> sqlite3.Connection:
        if not hasattr(self._local, "connection"):
            connection = sqlite3.connect(self.path, timeout=120, isolation_level=None)
            connection.row_factory = sqlite3.Row
            connection.execute("PRAGMA foreign_keys = ON")
            self._local.connection = connection
        return self._local.connection  # type: ignore[no-any-return]

    def _migrate(self) -> None:
        version = self.value("PRAGMA user_version")
        if version > len(MIGRATIONS):
            raise MachineError(
                f"{self.path} has format {version}; this builder knows up to {len(MIGRATIONS)}.",
                "Upgrade builder, or use another data directory.",
            )
        for number, script in enumerate(MIGRATIONS[version:], version + 1):
            self.run("PRAGMA journal_mode = WAL")
            self._connection.executescript(f"BEGIN; {script} PRAGMA user_version={number}; COMMIT;")

    def run(self, sql: str, *values: object) -> sqlite3.Cursor:
        try:
            return self._connection.execute(sql, values)
        except (sqlite3.IntegrityError, sqlite3.ProgrammingError):
            raise
        except sqlite3.DatabaseError as error:
            raise MachineError(
                f"Cannot use the database {self.path}: {error}.",
                "Check the disk and its permissions, or restore the file from a backup.",
            ) from None

    def all(self, sql: str, *values: object) -> list[sqlite3.Row]:
        return self.run(sql, *values).fetchall()

    def one(self, sql: str, *values: object) -> sqlite3.Row | None:
        return next(iter(self.all(sql, *values)), None)

    def value(self, sql: str, *values: object) -> Any:
        row = self.one(sql, *values)
        return row[0] if row else None

    def column(self, sql: str, *values: object) -> list[Any]:
        return [row[0] for row in self.run(sql, *values)]

    def pairs(self, sql: str, *values: object) -> dict[Any, Any]:
        return {row[0]: row[1] for row in self.all(sql, *values)}

    def insert(self, table: str, **values: object) -> int:
        sql = f"INSERT INTO {table} ({', '.join(values)}) VALUES ({', '.join('?' * len(values))})"
        return self.run(sql, *values.values()).lastrowid or 0

    def damage(self) -> str | None:
        """Say what SQLite finds wrong with the file, if anything."""
        verdict = self.value("PRAGMA quick_check")
        return None if verdict == "ok" else str(verdict)

    @contextlib.contextmanager
    def transaction(self) -> Iterator[None]:
        """Commit all or nothing. Transactions nest, and only the outermost one commits."""
        if self._connection.in_transaction:
            yield
            return
        with self._writing:
            try:
                self.run("BEGIN IMMEDIATE")
                yield
                self.run("COMMIT")
            finally:
                self._connection.rollback()


def columns_for(kind: Any, row: sqlite3.Row) -> dict[str, Any]:
    """Pick from a row the columns that a dataclass has fields for."""
    present = set(row.keys())
    return {one.name: row[one.name] for one in dataclasses.fields(kind) if one.name in present}
