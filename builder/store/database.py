"""SQLite, shared by threads and processes."""

import contextlib
import errno
import os
import sqlite3
import threading
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, BeforeValidator

from builder import files
from builder.errors import DamagedData, MachineError
from builder.store.schema import MIGRATIONS
from builder.text import one_line

DATABASE = "builder.db"
IS_RELEASE = "(target, name, version) = (?, ?, ?)"
M = TypeVar("M", bound=BaseModel)
# These errors say nothing against the file itself.
_OF_THE_MACHINE = ("BUSY", "LOCKED", "IOERR", "FULL", "READONLY", "CANTOPEN", "PERM", "NOMEM")

# A `private` column. A row that has not been sorted yet is nobody's to see.
Private = Annotated[bool, BeforeValidator(lambda value: value != 0)]


def visible_rows(public: bool) -> str:
    """The condition for the rows that a reader may see: the public ones, or all."""
    return "private = 0" if public else "1"


class Database:
    def __init__(self, path: Path, *, read_only: bool = False) -> None:
        """Create the database, or bring it up to the current format, unless it is `read_only`."""
        self.path, self.read_only = path, read_only
        self._local = threading.local()
        self._writing = threading.RLock()  # SQLite's own wait for a lock is a slow poll
        if not read_only:
            with files.locked(path.parent / "run" / "migrate"):
                self._migrate()
        elif self._version() < len(MIGRATIONS):
            raise MachineError(
                f"{path} is from an earlier builder, and cannot be written to.",
                "Run `builder status` once where it can, which upgrades it.",
            )

    @property
    def _connection(self) -> sqlite3.Connection:
        if not hasattr(self._local, "connection"):
            connection = sqlite3.connect(self._uri(), timeout=120, isolation_level=None, uri=True)
            connection.row_factory = sqlite3.Row
            connection.execute("PRAGMA foreign_keys = ON")
            connection.execute("PRAGMA secure_delete = ON")  # `builder remove` is for secrets
            self._local.connection = connection
        return self._local.connection  # type: ignore[no-any-return]

    def _uri(self) -> str:
        uri = self.path.absolute().as_uri()
        if not self.read_only:
            return uri
        # A reader cannot make the write-ahead log. Without one, nobody is writing.
        has_log = self.path.with_name(f"{self.path.name}-wal").exists()
        return f"{uri}?mode=ro" if has_log else f"{uri}?immutable=1"

    def close(self) -> None:
        """Close this thread's connection."""
        if connection := vars(self._local).pop("connection", None):
            connection.close()

    def _version(self) -> int:
        version: int = self.value("PRAGMA user_version")
        if not 0 <= version < 1000:
            raise DamagedData(self.path, f"is damaged (it claims to have format {version})")
        if version > len(MIGRATIONS):
            raise MachineError(
                f"{self.path} has format {version}; this builder knows up to {len(MIGRATIONS)}.",
                "Upgrade builder, or use another data directory.",
            )
        return version

    def _migrate(self) -> None:
        version = self._version()
        for number, script in enumerate(MIGRATIONS[version:], version + 1):
            self.run("PRAGMA journal_mode = WAL")
            with self._translating():
                whole = f"BEGIN; {script} PRAGMA user_version={number}; COMMIT;"
                self._connection.executescript(whole)

    @contextlib.contextmanager
    def _translating(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.ProgrammingError:
            raise
        except (sqlite3.DatabaseError, UnicodeDecodeError, MemoryError) as error:
            code = getattr(error, "sqlite_errorname", "").removeprefix("SQLITE_")
            if code.startswith(_OF_THE_MACHINE):
                if files.is_disk_full(self.path.parent):  # SQLite mostly says "disk I/O error"
                    full = OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), self.path)
                    raise MachineError.of(full) from None
                raise MachineError(
                    f"Cannot use the database {self.path}: {error}.",
                    "Check the disk and its permissions.",
                ) from None
            raise DamagedData(self.path, f"is damaged ({one_line(str(error), 100)})") from None

    def run(self, sql: str, *values: object) -> int:
        """Run a statement, and return the id of any row that it inserts."""
        with self._translating():
            return self._connection.execute(sql, values).lastrowid or 0

    def all(self, sql: str, *values: object) -> list[sqlite3.Row]:
        with self._translating():
            rows = self._connection.execute(sql, values).fetchall()
        if self.read_only:  # a writer may have come or gone by the next query
            self.close()
        return rows

    def one(self, sql: str, *values: object) -> sqlite3.Row | None:
        return next(iter(self.all(sql, *values)), None)

    def value(self, sql: str, *values: object) -> Any:
        row = self.one(sql, *values)
        return row[0] if row else None

    def column(self, sql: str, *values: object) -> list[Any]:
        return [row[0] for row in self.all(sql, *values)]

    def pairs(self, sql: str, *values: object) -> dict[Any, Any]:
        return {row[0]: row[1] for row in self.all(sql, *values)}

    def models(self, kind: type[M], sql: str, *values: object, **fixed: object) -> list[M]:
        """Read each row as a model, with the `fixed` fields added."""
        with decoding(self.path):
            return [kind.model_validate(dict(row) | fixed) for row in self.all(sql, *values)]

    def insert(self, table: str, **values: object) -> int:
        sql = f"INSERT INTO {table} ({', '.join(values)}) VALUES ({', '.join('?' * len(values))})"
        return self.run(sql, *values.values())

    def check(self) -> None:
        """Raise DamagedData if SQLite finds anything wrong with the file or its tables."""
        if (verdict := self.value("PRAGMA integrity_check(1)")) != "ok":
            raise DamagedData(self.path, f"is damaged ({one_line(str(verdict), 100)})")
        columns = (
            "SELECT tables.name, columns.name FROM sqlite_master AS tables,"
            " pragma_table_info(tables.name) AS columns WHERE tables.type = 'table'"
        )
        with contextlib.closing(sqlite3.connect(":memory:")) as pristine:
            pristine.executescript("".join(MIGRATIONS))
            expected = set(pristine.execute(columns))
        if not expected <= set(map(tuple, self.all(columns))):
            raise DamagedData(self.path, "is damaged (a table or a column is missing)")

    def purge(self) -> None:
        """Empty the write-ahead log, in which deleted rows would live on for a while."""
        self.run("PRAGMA wal_checkpoint(TRUNCATE)")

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


@contextlib.contextmanager
def decoding(database: Path) -> Iterator[None]:
    """Take any failure to decode what a row holds as damage to the database."""
    try:
        yield
    except (ValueError, TypeError, zlib.error):
        raise DamagedData(database, "is damaged (a row makes no sense)") from None
