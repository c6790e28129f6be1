"""Hands jobs to the broker. The database holds the backlog, and says who has each job."""

import time
from collections import Counter
from collections.abc import Collection

from builder import files
from builder.errors import MachineError, Refusal
from builder.schedule import broker
from builder.schedule.coordinator import Coordinator
from builder.store import reports
from builder.store.queue import REMOTE, Claim
from builder.text import one_line, redact

RESEND = 60  # seconds that a message lives; then it is sent again, in case the broker lost it
MAX_LOSSES = 3
SMALLEST_WINDOW = 4


class RemoteExecutor:
    def __init__(self, coordinator: Coordinator) -> None:
        self.coordinator, self.queue = coordinator, coordinator.queue
        settings = coordinator.settings
        self.app = broker.application(settings.broker_url or "", settings.target_names)
        self._connection = self.app.connection_for_write()
        # Workers could not be heard while we were away, and messages may be gone.
        self.queue.hear_again(time.time() - RESEND)

    def unusable(self) -> str | None:
        try:
            if not self._connection.connected:
                self._connection.connect()
        except Exception as error:  # kombu passes on whatever its transport raises
            self._reconnect_later()
            return f"the broker is not answering ({one_line(redact(str(error)), 100)})"
        return None

    def fill(self, targets: Collection[str], only: Collection[int] | None = None) -> None:
        unstarted: Counter[str] = Counter()
        for claim, row in self.queue.running():
            silence = time.time() - (row["heard"] or 0)
            if row["owner"] != REMOTE:
                continue
            if row["lease"] is None:
                unstarted[claim.job.target] += 1
                if silence > RESEND:
                    self._send(claim)
            elif silence > reports.WORKER_SILENCE:
                self._lost(claim, row["worker"])
        window = max(SMALLEST_WINDOW, 2 * len(reports.workers(self.coordinator.store)))
        while open_targets := [target for target in targets if unstarted[target] < window]:
            fresh = self.queue.claim(REMOTE, open_targets, only)
            if fresh is None:
                return
            unstarted[fresh.job.target] += 1
            self._send(fresh)

    def stop(self) -> None:
        """Workers carry on, and report to the next coordinator."""
        self._reconnect_later()
        self.coordinator.workshop.stop()

    def _send(self, claim: Claim) -> None:
        try:
            self.app.send_task(
                broker.TASK,
                [claim.token],
                queue=f"builder.{claim.job.target}",
                connection=self._connection,
                expiration=RESEND,
                confirm_timeout=20,
            )
        except Exception as error:
            self._reconnect_later()
            self.queue.sent(claim, 0)
            problem = one_line(redact(str(error)), 200)
            raise MachineError(f"The broker did not take {claim.job}: {problem}") from None
        self.queue.sent(claim, time.time())

    def _reconnect_later(self) -> None:
        self._connection.collect()
        self._connection = self.app.connection_for_write()

    def _lost(self, claim: Claim, worker: str) -> None:
        files.remove(self.coordinator.store.root / "run" / "uploads" / claim.token)
        if claim.losses + 1 < MAX_LOSSES:
            self.queue.release(claim, lost=True)
            return
        detail = f"{MAX_LOSSES} workers died while building it, the last being {worker}."
        remedy = "Lower limits.memory to what the workers have, then `builder retry` it."
        self.coordinator.give_up(claim, Refusal("worker-lost", detail, remedy, status="error"))
