"""Counts of what boards download, what they lack, and which systems they are."""

import time
from collections.abc import Mapping
from enum import StrEnum
from typing import NamedTuple

from builder.model import Model
from builder.store.database import Database, visible_rows

DAYS = 30  # for which the counts are kept
MAX_A_DAY = 5000  # different things of one kind, since anyone can make names up
_STILL_LACKING = (
    "NOT EXISTS (SELECT 1 FROM wheels WHERE (name, target) = (usage.name, usage.target)"
    " AND published >= usage.day * 86400)"
)


class Use(StrEnum):
    DOWNLOAD = "download"  # of one of our wheels
    LACK = "lack"  # a project that has no wheel for the board
    SYSTEM = "system"  # a request for a page, by the kind of board


class Event(NamedTuple):
    kind: Use
    name: str
    target: str  # empty for a system that fits none
    private: bool


class Count(Model):
    name: str
    target: str
    count: int


class Summary(Model):
    """The most frequent of each kind."""

    downloads: list[Count]
    lacking: list[Count]
    systems: list[Count]


class Usage:
    def __init__(self, db: Database) -> None:
        self._db = db

    def add(self, events: Mapping[Event, int]) -> None:
        today = int(time.time() // 86400)
        with self._db.transaction():
            self._db.run("DELETE FROM usage WHERE day <= ?", today - DAYS)
            known = self._db.pairs(
                "SELECT kind, count(*) FROM usage WHERE day = ? GROUP BY 1", today
            )
            for event, count in events.items():
                row = (today, *event, count)
                same = "(day, kind, name, target, private) = (?1, ?2, ?3, ?4, ?5)"
                update = f"UPDATE usage SET count = count + ?6 WHERE {same} RETURNING 1"
                if not self._db.all(update, *row) and known.get(event.kind, 0) < MAX_A_DAY:
                    self._db.run("INSERT INTO usage VALUES (?, ?, ?, ?, ?, ?)", *row)
                    known[event.kind] = known.get(event.kind, 0) + 1

    def forget(self, name: str) -> None:
        self._db.run("DELETE FROM usage WHERE name = ? AND private", name)

    def summary(self, *, public: bool, most: int = 10) -> Summary:
        def top(kind: Use, condition: str = "1") -> list[Count]:
            return self._db.models(
                Count,
                "SELECT name, target, sum(count) AS count FROM usage WHERE day > ? AND kind = ?"
                f" AND {visible_rows(public)} AND {condition}"
                " GROUP BY name, target ORDER BY count DESC, name LIMIT ?",
                *(time.time() // 86400 - DAYS, kind, most),
            )

        lacking = top(Use.LACK, _STILL_LACKING)
        return Summary(downloads=top(Use.DOWNLOAD), lacking=lacking, systems=top(Use.SYSTEM))
