"""Single values that outlive a process, by key."""

from typing import Any

from builder.store.database import Database


class State:
    def __init__(self, db: Database) -> None:
        self._db = db

    def get(self, key: str, default: Any = None) -> Any:
        value = self._db.value("SELECT value FROM state WHERE key = ?", key)
        return default if value is None else value

    def set(self, key: str, value: object) -> None:
        if self.get(key) != value:
            self._db.run("INSERT OR REPLACE INTO state VALUES (?, ?)", key, value)
