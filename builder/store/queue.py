"""The durable queue: requested builds first, then what others wait for, then the newest."""

import json
import secrets
import sqlite3
import time
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass

from builder.model import Job
from builder.store.database import Database

REQUESTED, NEEDED, NOTICED = 0, 1, 2
REMOTE = "remote"  # the owner of jobs that were handed to the broker
FIRST_DELAY, LONGEST_DELAY = 5, 6 * 3600
Key = tuple[str, str, str]
_RELEASE = "owner = NULL, token = NULL, worker = NULL, lease = NULL, heard = NULL"
_BELOW = """
    WITH RECURSIVE below(id) AS (
        SELECT ? UNION SELECT need FROM waits JOIN below ON waits.job = below.id
    ) SELECT id FROM below
"""


def key_of(job: Job) -> Key:
    return job.target, job.name, job.version


@dataclass(frozen=True)
class Claim:
    """The right to finish a job, for as long as `token` is the row's."""

    id: int
    job: Job
    token: str
    log: str
    since: float
    attended: bool
    durable: bool
    rounds: int
    losses: int

    @classmethod
    def of(cls, row: sqlite3.Row) -> "Claim":
        job = Job.model_validate_json(row["job"])
        flags = row["requester"] is not None, bool(row["durable"])
        counts = row["rounds"], row["losses"]
        return cls(row["id"], job, row["token"], row["log"], row["since"], *flags, *counts)


def _log_for(job: Job) -> str:
    return f"logs/{job.target}/{job.name}/{job.version}-{secrets.token_hex(4)}.log"


class Queue:
    def __init__(self, database: Database) -> None:
        self.db = database

    def row(self, key: Key) -> sqlite3.Row | None:
        return self.db.one("SELECT * FROM queue WHERE (target, name, version) = (?, ?, ?)", *key)

    def add(
        self,
        job: Job,
        priority: int = NOTICED,
        *,
        uploaded: float | None = None,
        requester: str | None = None,
        durable: bool | None = None,
    ) -> int:
        """Adding a job that is there already can only make it more urgent."""
        durable = requester is None if durable is None else durable
        with self.db.transaction():
            row = self.row(key_of(job))
            if row is None:
                return self.db.insert(
                    "queue",
                    target=job.target,
                    name=job.name,
                    version=job.version,
                    job=job.model_dump_json(),
                    state="ready",
                    priority=priority,
                    uploaded=time.time() if uploaded is None else uploaded,
                    since=time.time(),
                    durable=durable,
                    requester=requester,
                    log=_log_for(job),
                )
            replace = row["state"] != "running" and (priority <= row["priority"] or job.sdist)
            hurry = row["state"] == "delayed" and (requester or priority == REQUESTED)
            self.db.run(
                "UPDATE queue SET job = ?, state = ?, since = ?, priority = min(priority, ?),"
                " durable = durable OR ?, requester = coalesce(?, requester) WHERE id = ?",
                job.model_dump_json() if replace else row["job"],
                "ready" if hurry else row["state"],
                time.time() if hurry else row["since"],
                priority,
                durable,
                requester,
                row["id"],
            )
            return int(row["id"])

    def hurry(self, ids: Iterable[int], requester: str) -> None:
        """Someone is waiting for these, so none of them sits out a back-off."""
        for job_id in ids:
            self.db.run(
                "UPDATE queue SET state = 'ready', since = ?, requester = ?, priority = ?"
                " WHERE id = ? AND state = 'delayed'"
                " AND EXISTS (SELECT 1 FROM waits WHERE need = id)",
                *(time.time(), requester, REQUESTED, job_id),
            )

    def claim(
        self, owner: str, targets: Iterable[str], only: Collection[int] | None = None
    ) -> Claim | None:
        now = time.time()
        # What only a command wants is left to it: its settings and local sdists are its own.
        among = "AND durable" if only is None else f"AND id IN ({','.join(map(str, only))})"
        with self.db.transaction():
            self.db.run(
                "UPDATE queue SET state = 'ready', since = ?1"
                " WHERE state = 'delayed' AND not_before <= ?1",
                now,
            )
            first = (
                "SELECT priority, -uploaded, id FROM queue"
                f" WHERE state = 'ready' AND target = ? {among}"
                " ORDER BY priority, uploaded DESC, id LIMIT 1"
            )
            heads = [tuple(row) for target in targets if (row := self.db.one(first, target))]
            if not heads:
                return None
            token = secrets.token_hex(16)
            self.db.run(
                "UPDATE queue SET state = 'running', owner = ?, token = ?, heard = ? WHERE id = ?",
                *(owner, token, now, min(heads)[2]),
            )
            return self.claimed(token)

    def claimed(self, token: str) -> Claim | None:
        row = self.db.one("SELECT * FROM queue WHERE token = ?", token)
        return Claim.of(row) if row else None

    def sent(self, claim: Claim, when: float) -> None:
        self.db.run(
            "UPDATE queue SET heard = ? WHERE token = ? AND lease IS NULL", when, claim.token
        )

    def lease(self, token: str, lease: str, worker: str) -> None:
        """Give a dispatched job to the first worker that asks."""
        with self.db.transaction():
            self.db.run(
                "UPDATE queue SET lease = ?, worker = ?, heard = ?"
                " WHERE token = ? AND owner = ? AND lease IS NULL",
                *(lease, worker, time.time(), token, REMOTE),
            )

    def leased(self, token: str, lease: str) -> Claim | None:
        row = self.db.one("SELECT * FROM queue WHERE token = ? AND lease = ?", token, lease)
        return Claim.of(row) if row else None

    def heard_from(self, worker: str, targets: Sequence[str] | None, leases: Iterable[str]) -> None:
        """No targets means that the worker is leaving."""
        now = time.time()
        with self.db.transaction():
            self.db.run("DELETE FROM workers WHERE name = ? OR heard < ?", worker, now - 86400)
            if targets is not None:
                self.db.insert("workers", name=worker, targets=json.dumps(targets), heard=now)
            for lease in leases:
                query = "UPDATE queue SET heard = ? WHERE state = 'running' AND lease = ?"
                self.db.run(query, now, lease)

    def hear_again(self, unstarted_since: float) -> None:
        self.db.run(
            "UPDATE queue SET heard = iif(lease IS NULL, ?, ?)"
            " WHERE state = 'running' AND owner = ?",
            *(unstarted_since, time.time(), REMOTE),
        )

    def wait_for(self, claim: Claim, needs: Iterable[Job]) -> Job | None:
        """Park a job behind its needs. If one of them is waiting for it, return that one."""
        needs = list(needs)
        with self.db.transaction():
            row = self.db.one("SELECT * FROM queue WHERE token = ?", claim.token)
            if row is None:
                return None
            for need in needs:
                known = self.row(key_of(need))
                if known and claim.id in self.below(known["id"]):
                    return need
            for need in needs:
                priority = min(row["priority"], NEEDED)
                wanted = {"requester": row["requester"], "durable": bool(row["durable"])}
                need_id = self.add(need, priority, **wanted)
                self.db.run("INSERT OR IGNORE INTO waits VALUES (?, ?)", claim.id, need_id)
            self.db.run(
                f"UPDATE queue SET state = 'waiting', rounds = rounds + 1, {_RELEASE} WHERE id = ?",
                claim.id,
            )
        return None

    def below(self, job_id: int) -> list[int]:
        """The job and all that it waits for, at any depth."""
        return self.db.column(_BELOW, job_id)

    def finish(self, claim: Claim, *, retry: bool) -> None:
        with self.db.transaction():
            self.db.run(
                "UPDATE queue SET state = 'ready' WHERE state = 'waiting'"
                " AND id IN (SELECT job FROM waits WHERE need = ?1)"
                " AND NOT EXISTS (SELECT 1 FROM waits WHERE job = queue.id AND need != ?1)",
                claim.id,
            )
            self.db.run("DELETE FROM waits WHERE need = ?", claim.id)
            if not retry:
                self.db.run("DELETE FROM queue WHERE id = ?", claim.id)
                return
            self.db.run(
                f"UPDATE queue SET state = 'delayed', {_RELEASE}, requester = NULL, rounds = 0,"
                " not_before = ? + min(?, ? << min(tries, 20)), tries = tries + 1, log = ?"
                " WHERE id = ?",
                *(time.time(), LONGEST_DELAY, FIRST_DELAY, _log_for(claim.job), claim.id),
            )

    def release(self, claim: Claim, *, lost: bool = False) -> None:
        self.db.run(
            f"UPDATE queue SET state = 'ready', {_RELEASE}, losses = losses + ? WHERE token = ?",
            *(lost, claim.token),
        )

    def recover(self, alive: Callable[[str], bool], *, remote_ok: bool = True) -> None:
        """Take back what dead processes were running, and drop what only they wanted."""
        with self.db.transaction():
            for claim, row in self.running():
                # A worker's job is taken back only when no coordinator is left to hear of it.
                if not (remote_ok if row["owner"] == REMOTE else alive(row["owner"])):
                    self.release(claim)
            query = "SELECT DISTINCT requester FROM queue WHERE requester NOT NULL"
            for requester in self.db.column(query):
                if not alive(requester):
                    self.withdraw(requester)

    def withdraw(self, requester: str) -> None:
        with self.db.transaction():
            self.db.run(
                "DELETE FROM queue WHERE requester = ? AND NOT durable AND state != 'running'",
                requester,
            )
            self.db.run("UPDATE queue SET requester = NULL WHERE requester = ?", requester)
            self.db.run(
                "UPDATE queue SET state = 'ready'"
                " WHERE state = 'waiting' AND id NOT IN (SELECT job FROM waits)"
            )

    def running(self) -> list[tuple[Claim, sqlite3.Row]]:
        rows = self.db.all("SELECT * FROM queue WHERE state = 'running' ORDER BY id")
        return [(Claim.of(row), row) for row in rows]

    def counts(self) -> dict[str, int]:
        found = self.db.all("SELECT state, count(*) FROM queue GROUP BY state")
        return dict.fromkeys(("running", "ready", "waiting", "delayed"), 0) | dict(
            map(tuple, found)
        )

    def busy(self, targets: Collection[str]) -> bool:
        """Whether any job of these targets is running or could start now."""
        query = (
            "SELECT 1 FROM queue WHERE target = ?1 AND state IN ('ready', 'running') UNION ALL"
            " SELECT 1 FROM queue WHERE target = ?1 AND state = 'delayed'"
            " AND not_before <= ?2 LIMIT 1"
        )
        return any(self.db.one(query, target, time.time()) for target in targets)

    def keys(self, ids: Iterable[int]) -> list[Key]:
        query = "SELECT target, name, version FROM queue WHERE id = ?"
        return [(row[0], row[1], row[2]) for one in ids if (row := self.db.one(query, one))]
