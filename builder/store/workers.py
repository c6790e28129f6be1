"""The remote workers that have been heard from."""

import json
import time
from collections.abc import Iterable, Sequence

from builder.model import Model
from builder.store.database import Database, decoding
from builder.store.queue import Queue

WORKER_SILENCE = 30  # seconds after which a worker counts as gone


class WorkerStatus(Model):
    name: str
    targets: tuple[str, ...]
    jobs: tuple[str, ...]


class Workers:
    def __init__(self, db: Database, queue: Queue) -> None:
        self._db, self._queue = db, queue

    def heard_from(self, name: str, targets: Sequence[str] | None, leases: Iterable[str]) -> None:
        """Note a heartbeat, which renews the worker's leases. No targets means that it leaves."""
        now = time.time()
        with self._db.transaction():
            self._db.run("DELETE FROM workers WHERE name = ? OR heard < ?", name, now - 86400)
            if targets is not None:
                self._db.insert("workers", name=name, targets=json.dumps(targets), heard=now)
            for lease in leases:
                query = "UPDATE queue SET heard = ? WHERE state = 'running' AND lease = ?"
                self._db.run(query, now, lease)

    def present(self, *, public: bool = False) -> list[WorkerStatus]:
        running = [claim for claim in self._queue.running() if not (public and claim.private)]
        query = "SELECT name, targets FROM workers WHERE heard > ? ORDER BY name"
        with decoding(self._db.path):
            return [
                WorkerStatus(
                    name=name,
                    targets=json.loads(targets),
                    jobs=tuple(str(claim.job) for claim in running if claim.worker == name),
                )
                for name, targets in self._db.all(query, time.time() - WORKER_SILENCE)
            ]
