"""What installers have had built: the last day's releases, and the projects to keep current."""

import time
from collections.abc import Iterable

from builder.model import Release
from builder.store.database import IS_RELEASE, Database

_DAY = 86400


class Demand:
    def __init__(self, db: Database) -> None:
        self._db = db

    def admitted_today(self) -> int:
        query = "SELECT count(*) FROM admissions WHERE at > ?"
        return int(self._db.value(query, time.time() - _DAY))

    def is_admitted(self, release: Release) -> bool:
        query = f"SELECT 1 FROM admissions WHERE {IS_RELEASE} AND at > ?"
        return self._db.one(query, *release, time.time() - _DAY) is not None

    def admit(self, release: Release, daily_limit: int) -> bool:
        """Count a release against the limit, once. Returns False if there is no room for it."""
        with self._db.transaction():
            if self.is_admitted(release):
                return True
            if self.admitted_today() >= daily_limit:
                return False
            self._db.run("DELETE FROM admissions WHERE at <= ?", time.time() - _DAY)
            self._db.insert("admissions", **release._asdict(), at=time.time())
            return True

    def keep_current(self, name: str, target: str, newest: str) -> None:
        """Have a project's releases after `newest` built."""
        self._db.run(
            "INSERT INTO kept_current VALUES (?, ?, ?, ?4) ON CONFLICT DO UPDATE SET asked = ?4",
            *(name, target, newest, time.time()),
        )

    def renew(self, asked: Iterable[tuple[str, str]]) -> None:
        """Note that boards still ask for these projects, each with its target."""
        with self._db.transaction():
            for name, target in asked:
                query = "UPDATE kept_current SET asked = ? WHERE (name, target) = (?, ?)"
                self._db.run(query, time.time(), name, target)

    def current_names(self, seconds: float) -> list[str]:
        """Drop the projects that nobody has asked for in so long, and name the rest."""
        self._db.run("DELETE FROM kept_current WHERE asked < ?", time.time() - seconds)
        return self._db.column("SELECT DISTINCT name FROM kept_current")

    def newest_by_target(self, name: str) -> dict[str, str]:
        return self._db.pairs("SELECT target, newest FROM kept_current WHERE name = ?", name)
