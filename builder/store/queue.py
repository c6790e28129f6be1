"""The durable queue: requested builds first, then what others wait for, then the newest."""

import json
import secrets
import time
from collections.abc import Callable, Collection, Iterable
from typing import Any

from pydantic import model_validator

from builder.model import Job, Model, Needs, Release
from builder.store.database import IS_RELEASE, Database, Private, visible_rows

REQUESTED, NEEDED, NOTICED = 0, 1, 2
REMOTE = "remote"  # the owner of jobs that were handed to the broker
FIRST_DELAY, LONGEST_DELAY = 5, 6 * 3600
_RELEASE = "owner = NULL, token = NULL, worker = NULL, lease = NULL, heard = NULL"
_WAITED_FOR = """
    WITH RECURSIVE below(id) AS (
        SELECT ? UNION SELECT need FROM waits JOIN below ON waits.job = below.id
        WHERE {}
    ) SELECT id FROM below
"""
_BELOW, _BELOW_FOR_BUILDS = _WAITED_FOR.format("1"), _WAITED_FOR.format("NOT for_tests")
_WAKE = (
    "UPDATE queue SET state = 'ready' WHERE state = 'waiting' AND id NOT IN (SELECT job FROM waits)"
)


class QueuedJob(Model):
    """A row of the queue. While it runs, `token` is the right to finish it."""

    id: int
    job: Job
    log: str
    state: str  # ready, delayed, waiting or running
    since: float  # results older than this say nothing about this try
    requester: str | None  # the process that is waiting for it
    private: Private
    durable: bool  # wanted even if that process ends
    priority: int
    rounds: int
    losses: int
    owner: str | None
    token: str
    worker: str | None
    lease: str | None
    heard: float | None

    @model_validator(mode="before")
    @classmethod
    def _from_row(cls, row: dict[str, Any]) -> dict[str, Any]:
        job = dict(json.loads(row["job"]), checkpoint=json.loads(row["checkpoint"] or "null"))
        return row | {"job": job, "token": row["token"] or ""}


def _json(value: Model | None) -> str | None:
    return value.model_dump_json() if value else None


def _log_for(job: Job) -> str:
    return f"logs/{job.target}/{job.name}/{job.version}-{secrets.token_hex(4)}.log"


class Queue:
    def __init__(self, database: Database) -> None:
        self._db = database

    def _where(self, condition: str, *values: object) -> list[QueuedJob]:
        return self._db.models(QueuedJob, f"SELECT * FROM queue WHERE {condition}", *values)

    def _one(self, condition: str, *values: object) -> QueuedJob | None:
        return next(iter(self._where(condition, *values)), None)

    def everything(self) -> list[QueuedJob]:
        return self._where("1")

    def requested_id(self, release: Release) -> int | None:
        """Find the job of a release, if some command is waiting for it."""
        query = f"SELECT id FROM queue WHERE {IS_RELEASE} AND requester NOT NULL"
        return next(iter(self._db.column(query, *release)), None)

    def find(self, release: Release) -> QueuedJob | None:
        return self._one(IS_RELEASE, *release)

    def versions(self, name: str, target: str) -> list[str]:
        query = "SELECT version FROM queue WHERE target = ? AND name = ?"
        return self._db.column(query, target, name)

    def releases(self, ids: Iterable[int]) -> list[Release]:
        query = "SELECT target, name, version FROM queue WHERE id = ?"
        return [Release(*row) for job_id in ids if (row := self._db.one(query, job_id))]

    def add(
        self,
        job: Job,
        priority: int = NOTICED,
        *,
        uploaded: float | None = None,
        requester: str | None = None,
        durable: bool | None = None,
    ) -> int:
        """Queue a job, and return its id. One that is there already can only become more urgent."""
        durable = requester is None if durable is None else durable
        with self._db.transaction():
            row = self._db.one(f"SELECT * FROM queue WHERE {IS_RELEASE}", *job.release)
            if row is None:
                return self._db.insert(
                    "queue",
                    **job.release._asdict(),
                    job=_json(job),
                    state="ready",
                    priority=priority,
                    uploaded=time.time() if uploaded is None else uploaded,
                    since=time.time(),
                    durable=durable,
                    requester=requester,
                    log=_log_for(job),
                    private=job.has_private_sdist,
                )
            replace = row["state"] != "running" and (priority <= row["priority"] or job.sdist)
            if replace and job.has_private_sdist != bool(row["private"]):
                # One log must not hold both a private build and a public one.
                self._db.run(
                    "UPDATE queue SET private = ?, log = ?, checkpoint = NULL WHERE id = ?",
                    *(job.has_private_sdist, _log_for(job), row["id"]),
                )
            hurry = row["state"] == "delayed" and (requester or priority == REQUESTED)
            self._db.run(
                "UPDATE queue SET job = ?, state = ?, since = ?, priority = min(priority, ?),"
                " durable = durable OR ?, requester = coalesce(?, requester) WHERE id = ?",
                _json(job.afresh()) if replace else row["job"],
                "ready" if hurry else row["state"],
                time.time() if hurry else row["since"],
                priority,
                durable,
                requester,
                row["id"],
            )
            return int(row["id"])

    def put_first(self, queued: QueuedJob) -> None:
        """Give a job, and all that it waits for, the first priority and no delay."""
        with self._db.transaction():
            for job_id in self.below(queued.id):
                query = "UPDATE queue SET priority = ?, not_before = 0 WHERE id = ?"
                self._db.run(query, REQUESTED, job_id)

    def hurry(self, ids: Iterable[int], requester: str) -> None:
        """End the back-off of these jobs, because someone is waiting for them."""
        for job_id in ids:
            self._db.run(
                "UPDATE queue SET state = 'ready', since = ?, requester = ?, priority = ?"
                " WHERE id = ? AND state = 'delayed'"
                " AND EXISTS (SELECT 1 FROM waits WHERE need = id)",
                *(time.time(), requester, REQUESTED, job_id),
            )

    def claim(
        self, owner: str, targets: Iterable[str], only: Collection[int] | None = None
    ) -> QueuedJob | None:
        """Take the most urgent ready job: one of `only`, or else one that is durable."""
        now = time.time()
        # What only a command wants is left to it: its settings and local sdists are its own.
        among = "AND durable" if only is None else f"AND id IN ({','.join(map(str, only))})"
        with self._db.transaction():
            self._db.run(
                "UPDATE queue SET state = 'ready', since = ?1"
                " WHERE state = 'delayed' AND not_before <= ?1",
                now,
            )
            first = (
                "SELECT priority, -uploaded, id FROM queue"
                f" WHERE state = 'ready' AND target = ? {among}"
                " ORDER BY priority, uploaded DESC, id LIMIT 1"
            )
            heads = [tuple(row) for target in targets if (row := self._db.one(first, target))]
            if not heads:
                return None
            token = secrets.token_hex(16)
            self._db.run(
                "UPDATE queue SET state = 'running', owner = ?, token = ?, heard = ? WHERE id = ?",
                *(owner, token, now, min(heads)[2]),
            )
            return self.claimed(token)

    def claimed(self, token: str) -> QueuedJob | None:
        """Find the job that a token is for, unless the claim has lapsed."""
        return self._one("token = ?", token)

    def sent(self, claim: QueuedJob, when: float) -> None:
        """Note when a job was handed to the broker."""
        self._db.run(
            "UPDATE queue SET heard = ? WHERE token = ? AND lease IS NULL", when, claim.token
        )

    def lease(self, token: str, lease: str, worker: str) -> None:
        """Give a dispatched job to the first worker that asks."""
        with self._db.transaction():
            self._db.run(
                "UPDATE queue SET lease = ?, worker = ?, heard = ?"
                " WHERE token = ? AND owner = ? AND lease IS NULL",
                *(lease, worker, time.time(), token, REMOTE),
            )

    def leased(self, token: str, lease: str) -> QueuedJob | None:
        return self._one("token = ? AND lease = ?", token, lease)

    def hear_again(self, unstarted_since: float) -> None:
        """Restart the workers' time-outs, after a time in which none could be heard."""
        self._db.run(
            "UPDATE queue SET heard = iif(lease IS NULL, ?, ?)"
            " WHERE state = 'running' AND owner = ?",
            *(unstarted_since, time.time(), REMOTE),
        )

    def wait_for(self, claim: QueuedJob, needs: Needs) -> Job | None:
        """Park a job behind its needs. If one of them cannot be built without it, return that one.

        A wait for the sake of tests gives way where it would close a cycle.
        """
        with self._db.transaction():
            current = self.claimed(claim.token)
            if current is None:
                return None
            if not needs.for_tests:
                for need in needs.jobs:
                    if self._waits_for(need, claim.id, _BELOW_FOR_BUILDS):
                        return need
            for need in needs.jobs:
                if not self._waits_for(need, claim.id, _BELOW):
                    self._add_wait(current, need, needs.for_tests)
                elif not needs.for_tests:
                    self._stop_tests_waiting_for(claim.id)
                    self._add_wait(current, need, for_tests=False)
            self._db.run(
                f"UPDATE queue SET state = 'waiting', rounds = rounds + 1, {_RELEASE},"
                " checkpoint = ? WHERE id = ?",
                *(_json(needs.checkpoint), claim.id),
            )
            self._db.run(_WAKE)
        return None

    def _waits_for(self, need: Job, job_id: int, below: str) -> bool:
        queued = self.find(need.release)
        return queued is not None and job_id in self._db.column(below, queued.id)

    def _add_wait(self, waiter: QueuedJob, need: Job, for_tests: bool) -> None:
        queued = self.find(need.release)
        if queued and queued.job.tests.may_build and queued.job.has_same_sdist(need):
            need = need.replace(tests=queued.job.tests)  # it was asked for in its own right
        priority = min(waiter.priority, NEEDED)
        need_id = self.add(need, priority, requester=waiter.requester, durable=waiter.durable)
        self._db.run("INSERT OR IGNORE INTO waits VALUES (?, ?, ?)", waiter.id, need_id, for_tests)

    def _stop_tests_waiting_for(self, job_id: int) -> None:
        """Drop each wait for the sake of tests that leads to this job."""
        for waiter, need in self._db.all("SELECT job, need FROM waits WHERE for_tests"):
            if job_id in self.below(need):
                self._db.run("DELETE FROM waits WHERE job = ? AND need = ?", waiter, need)

    def below(self, job_id: int) -> list[int]:
        """List the ids of a job and of all that it waits for, at any depth."""
        return self._db.column(_BELOW, job_id)

    def finish(self, claim: QueuedJob, *, retry: bool) -> None:
        """Wake what waited for a job, then drop it or delay it for another try."""
        with self._db.transaction():
            self._db.run(
                "UPDATE queue SET state = 'ready' WHERE state = 'waiting'"
                " AND id IN (SELECT job FROM waits WHERE need = ?1)"
                " AND NOT EXISTS (SELECT 1 FROM waits WHERE job = queue.id AND need != ?1)",
                claim.id,
            )
            self._db.run("DELETE FROM waits WHERE need = ?", claim.id)
            if not retry:
                self._db.run("DELETE FROM queue WHERE id = ?", claim.id)
                return
            self._db.run(
                f"UPDATE queue SET state = 'delayed', {_RELEASE}, requester = NULL, rounds = 0,"
                " not_before = ? + min(?, ? << min(tries, 20)), tries = tries + 1, log = ?,"
                " checkpoint = NULL WHERE id = ?",
                *(time.time(), LONGEST_DELAY, FIRST_DELAY, _log_for(claim.job), claim.id),
            )

    def release(self, claim: QueuedJob, *, lost: bool = False) -> None:
        """Put a running job back. `lost` counts a worker that died on it."""
        self._db.run(
            f"UPDATE queue SET state = 'ready', {_RELEASE}, losses = losses + ? WHERE token = ?",
            *(lost, claim.token),
        )

    def recover(self, alive: Callable[[str], bool], *, remote_ok: bool = True) -> None:
        """Take back what dead processes were running, and drop what only they wanted."""
        with self._db.transaction():
            for claim in self.running():
                # A worker's job is taken back only when no coordinator is left to hear of it.
                if not (remote_ok if claim.owner == REMOTE else alive(claim.owner or "")):
                    self.release(claim)
            query = "SELECT DISTINCT requester FROM queue WHERE requester NOT NULL"
            for requester in self._db.column(query):
                if not alive(requester):
                    self.withdraw(requester)

    def withdraw(self, requester: str) -> None:
        """Drop the jobs that only this process wanted."""
        with self._db.transaction():
            self._db.run(
                "DELETE FROM queue WHERE requester = ? AND NOT durable AND state != 'running'",
                requester,
            )
            self._db.run("UPDATE queue SET requester = NULL WHERE requester = ?", requester)
            self._db.run(_WAKE)

    def running(self) -> list[QueuedJob]:
        return self._where("state = 'running' ORDER BY id")

    def counts(self, *, public: bool = False) -> dict[str, int]:
        """Count the jobs in each state."""
        query = f"SELECT state, count(*) FROM queue WHERE {visible_rows(public)} GROUP BY state"
        found = self._db.pairs(query)
        return {state: found.get(state, 0) for state in ("running", "ready", "waiting", "delayed")}

    def busy(self, targets: Collection[str]) -> bool:
        """Whether any job of these targets is running or could start now."""
        query = (
            "SELECT 1 FROM queue WHERE target = ?1 AND state IN ('ready', 'running') UNION ALL"
            " SELECT 1 FROM queue WHERE target = ?1 AND state = 'delayed'"
            " AND not_before <= ?2 LIMIT 1"
        )
        return any(self._db.one(query, target, time.time()) for target in targets)
