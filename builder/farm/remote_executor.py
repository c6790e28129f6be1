"""Hands jobs to the broker. The database holds the backlog, and says who has each job."""

import time
from collections import Counter
from collections.abc import Collection

from builder import files
from builder.config import Settings
from builder.errors import MachineError, Refusal
from builder.farm import broker
from builder.farm.worker_reports import uploads_of
from builder.jobs.coordinator import Coordinator
from builder.model import Cause, Status
from builder.store import QueuedJob, Store
from builder.store.queue import REMOTE
from builder.store.workers import WORKER_SILENCE
from builder.text import one_line, redact

RESEND = 60  # seconds that a message lives; then it is sent again, in case the broker lost it
MAX_LOSSES = 3
SMALLEST_WINDOW = 4


class RemoteExecutor:
    def __init__(self, settings: Settings, store: Store, coordinator: Coordinator) -> None:
        self._store, self._coordinator = store, coordinator
        self._app = broker.application(settings.broker_url or "", settings.target_names)
        self._connection = self._app.connection_for_write()
        # Workers could not be heard while we were away, and messages may be gone.
        store.queue.hear_again(time.time() - RESEND)

    def unusable(self) -> str | None:
        try:
            if not self._connection.connected:
                self._connection.connect()
        except Exception as error:  # kombu passes on whatever its transport raises
            self._reconnect_later()
            return f"the broker is not answering ({one_line(redact(str(error)), 100)})"
        return None

    def fill(self, targets: Collection[str]) -> None:
        unstarted: Counter[str] = Counter()
        for claim in self._store.queue.running():
            silence = time.time() - (claim.heard or 0)
            if claim.owner != REMOTE:
                continue
            if claim.lease is None:
                unstarted[claim.job.target] += 1
                if silence > RESEND:
                    self._send(claim)
            elif silence > WORKER_SILENCE:
                self._lost(claim)
        window = max(SMALLEST_WINDOW, 2 * len(self._store.workers.present()))
        while open_targets := [target for target in targets if unstarted[target] < window]:
            fresh = self._store.queue.claim(REMOTE, open_targets)
            if fresh is None:
                return
            unstarted[fresh.job.target] += 1
            self._send(fresh)

    def stop(self) -> None:
        """Stop handing out jobs. Workers carry on, and report to the next coordinator."""
        self._reconnect_later()
        self._coordinator.engine.stop()

    def _send(self, claim: QueuedJob) -> None:
        try:
            self._app.send_task(
                broker.TASK,
                [claim.token],
                queue=f"builder.{claim.job.target}",
                connection=self._connection,
                expiration=RESEND,
                confirm_timeout=20,
            )
        except Exception as error:
            self._reconnect_later()
            self._store.queue.sent(claim, 0)
            problem = one_line(redact(str(error)), 200)
            raise MachineError(f"The broker did not take {claim.job}: {problem}") from None
        self._store.queue.sent(claim, time.time())

    def _reconnect_later(self) -> None:
        self._connection.collect()
        self._connection = self._app.connection_for_write()

    def _lost(self, claim: QueuedJob) -> None:
        files.remove(uploads_of(self._store, claim))
        if claim.losses + 1 < MAX_LOSSES:
            self._store.queue.release(claim, lost=True)
            return
        detail = f"{MAX_LOSSES} workers died while building it, the last being {claim.worker}."
        remedy = "Lower limits.memory to what the workers have, then `builder retry` it."
        self._coordinator.give_up(
            claim, Refusal(Cause.WORKER_LOST, detail, remedy, status=Status.ERROR)
        )
