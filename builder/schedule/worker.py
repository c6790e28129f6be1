"""A remote worker: takes tokens from the broker, and runs the same job function as anyone."""

import contextlib
import logging
import re
import signal
import threading
import time
import warnings
from collections.abc import Sequence
from typing import Any

from builder.errors import BuilderError, DockerError, MachineError, UsageError
from builder.model import Outcome, Verdict
from builder.pipeline.job import Workspace, run_job
from builder.pipeline.workshop import Workshop
from builder.schedule import broker, protocol
from builder.schedule.link import Attempt, Lapsed, Link, Unreachable

GC_INTERVAL = 3600
log = logging.getLogger("builder")


class Worker:
    def __init__(self, workshop: Workshop, link: Link, targets: Sequence[str]) -> None:
        self.workshop, self.link, self.targets = workshop, link, tuple(targets)
        self.own_upstream = workshop.settings.upstream_url
        self.leases: set[str] = set()
        self.refusal: UsageError | None = None
        self.finished = threading.Event()
        workshop.upstream.private_files = link.private_files

    def run(self) -> None:
        """Returns after SIGTERM, once the jobs in hand are done and reported."""
        settings = self.workshop.settings
        app = broker.application(settings.broker_url or "", self.targets)
        self._greet()
        self.workshop.clear_orphans()

        @app.task(name=broker.TASK)
        def build(token: object) -> None:
            self.work(token)

        from celery import signals

        # Acknowledgements from pool threads wait for the event loop, which would sleep on.
        def stay_awake(sender: Any, **_: object) -> None:
            sender.timer.call_repeatedly(0.02, lambda: None)
            log.info("%s is ready for %s", self.link.name, ", ".join(self.targets))

        signals.worker_ready.connect(stay_awake)
        signals.setup_logging.connect(lambda **_: None, weak=False)
        warnings.filterwarnings("ignore", r"(?s).*(superuser privileges|on_connection_loss)")
        threading.Thread(target=self._beat, daemon=True).start()
        quiet = dict.fromkeys(
            ("quiet", "without_gossip", "without_mingle", "without_heartbeat"), True
        )
        try:
            celery_worker: Any = app.Worker
            celery_worker(pool="threads", concurrency=settings.jobs, **quiet).start()
        finally:
            self.finished.set()
            with contextlib.suppress(BuilderError):
                self._heartbeat(leaving=True)
        if self.refusal:
            raise self.refusal

    def _greet(self) -> None:
        waited = False
        while True:
            try:
                return self._heartbeat()
            except Unreachable as error:
                if not waited:
                    log.warning("%s; waiting for it", error.message)
                waited = True
                time.sleep(1)

    def _heartbeat(self, *, leaving: bool = False) -> None:
        who = {"name": self.link.name, "targets": self.targets}
        beat = protocol.Heartbeat.model_validate(
            who | {"leases": [*self.leases], "leaving": leaving}
        )
        terms, workshop = self.link.heartbeat(beat), self.workshop
        terms = terms.replace(upstream_url=self.own_upstream or terms.upstream_url)
        workshop.settings = workshop.upstream.settings = workshop.settings.replace(**dict(terms))

    def _beat(self) -> None:
        next_gc = time.monotonic() + GC_INTERVAL
        while not self.finished.wait(protocol.HEARTBEAT):
            try:
                self._heartbeat()
            except UsageError as refusal:  # the coordinator came back as another one
                self.refusal = refusal
                self.workshop.stop()
                signal.raise_signal(signal.SIGTERM)
                return
            except MachineError as error:
                log.debug("%s", error.message)
            if time.monotonic() > next_gc:
                next_gc = time.monotonic() + GC_INTERVAL
                threading.Thread(target=self._collect_garbage, daemon=True).start()

    def _collect_garbage(self) -> None:
        workshop, settings = self.workshop, self.workshop.settings
        workshop.clear_orphans()
        with contextlib.suppress(DockerError):
            workshop.images.trim(settings.storage.images, set(), settings.limits.time)
        workshop.cache.trim(settings.storage.cache, settings.limits.time)

    def work(self, token: object) -> None:
        if not (isinstance(token, str) and re.fullmatch("[0-9a-f]{32}", token)):
            return
        # The coordinator sends an untaken job again, so a worker in trouble can let it go.
        if problem := self.workshop.low_disk() or self.workshop.cannot_build():
            log.warning("not taking jobs: %s", problem)
            self.finished.wait(30)
            return
        attempt = Attempt(self.link, token)
        self.leases.add(attempt.lease)
        try:
            self._build(attempt)
        except Lapsed:
            log.debug("attempt %s is over or taken", token[:8])
        except BuilderError as error:
            log.warning("%s", error.message)
        finally:
            self.leases.discard(attempt.lease)

    def _build(self, attempt: Attempt) -> None:
        job = attempt.start()
        job = job.replace(accel=job.accel and self.workshop.settings.accel)
        log.info("%s: building", job)
        with self.workshop.owner.scratch() as scratch:
            workspace = Workspace(
                scratch / "log", scratch / "wheel", kept=[f"{self.link.url}inputs/"]
            )
            result = run_job(job, self.workshop, attempt, workspace)
            try:
                attempt.upload("log", workspace.log)
                if isinstance(result, Outcome) and result.record:
                    attempt.upload("wheel", workspace.wheel)
                attempt.report(result)
            except (Lapsed, Unreachable):
                raise
            except MachineError as refused:
                result = Outcome(job=job, verdict=Verdict.of(refused))
                attempt.report(result)
        log.info("%s: %s", job, result.verdict.status if isinstance(result, Outcome) else "waiting")
