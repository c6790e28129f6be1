"""Single values that outlive a process, by key."""

import json
from typing import Any, Literal, get_args

from builder.store.database import Database, decoding

JsonKey = Literal["private.folder", "root.feed", "root.unnumbered"]


class State:
    def __init__(self, db: Database) -> None:
        self._db = db

    def get(self, key: str, default: Any = None) -> Any:
        value = self._db.value("SELECT value FROM state WHERE key = ?", key)
        return default if value is None else value

    def set(self, key: str, value: object) -> None:
        if self.get(key) != value:
            self._db.run("INSERT OR REPLACE INTO state VALUES (?, ?)", key, value)

    def get_json(self, key: JsonKey, default: Any = None) -> Any:
        text = self.get(key)
        with decoding(self._db.path):
            return default if text is None else json.loads(text)

    def set_json(self, key: JsonKey, value: object) -> None:
        self.set(key, json.dumps(value))

    def check(self) -> None:
        """Raise DamagedData if a value cannot be read."""
        for key in get_args(JsonKey):
            self.get_json(key)
