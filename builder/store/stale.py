"""What the index has yet to show. A change marks its pages in the same transaction."""

from collections.abc import Iterable
from enum import StrEnum
from typing import NamedTuple

from builder.store.database import Database


class Page(StrEnum):
    """A kind of thing in the index, in the order in which they are written."""

    INPUT = "input"
    PROJECT = "project"
    BUILD = "build"
    ROOT = "root"


class StalePage(NamedTuple):
    id: int
    kind: Page
    key: str


class StalePages:
    def __init__(self, db: Database) -> None:
        self._db = db

    def mark(self, kind: Page, key: object = "") -> None:
        self._db.run("INSERT OR REPLACE INTO stale (kind, key) VALUES (?, ?)", kind, str(key))

    def of(self, *kinds: Page) -> list[StalePage]:
        query = "SELECT id, key FROM stale WHERE kind = ?"
        return [
            StalePage(row["id"], kind, row["key"])
            for kind in kinds
            for row in self._db.all(query, kind)
        ]

    def mark_fresh(self, pages: Iterable[StalePage]) -> None:
        """Unmark pages. One that has changed again has a new id, and so stays marked."""
        with self._db.transaction():
            for page in pages:
                self._db.run("DELETE FROM stale WHERE id = ?", page.id)
