"""A remote worker: takes tokens from the broker, and runs the same job function as anyone."""

import contextlib
import copy
import logging
import re
import signal
import threading
import time
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

from builder.config import Settings
from builder.errors import BuilderError, MachineError, UsageError
from builder.farm import broker, protocol
from builder.farm.client import CoordinatorClient, Lapsed, Lease, Unreachable
from builder.jobs.gc import GC_INTERVAL, trim_caches
from builder.model import Outcome, Verdict
from builder.pipeline.assembly import Pipeline, Workspace
from builder.pipeline.build_services import BuildServices
from builder.pipeline.job import run_job
from builder.upstream import PackageIndex

log = logging.getLogger("builder")


@contextlib.contextmanager
def open_worker(
    settings: Settings, coordinator_url: str, name: str, targets: Sequence[str]
) -> Iterator["Worker"]:
    if not (settings.broker_url and settings.token):
        raise UsageError(
            "A worker needs BUILDER_BROKER_URL and BUILDER_TOKEN.",
            "Set both as on the coordinator.",
        )
    with BuildServices(settings) as services:
        client = CoordinatorClient(services.http, coordinator_url, settings.token)
        yield Worker(services, client, name, targets)


class Worker:
    def __init__(
        self, services: BuildServices, client: CoordinatorClient, name: str, targets: Sequence[str]
    ) -> None:
        """Returns once the coordinator has answered."""
        self._services, self._client = services, client
        self._engine, self._machine = services.engine, services.machine
        self._name, self._targets = name, tuple(targets)
        self._app = broker.application(services.settings.broker_url or "", self._targets)
        self._leases: set[str] = set()
        self._refusal: UsageError | None = None
        self._finished = threading.Event()
        self._terms = self._greet()

    def run(self) -> None:
        """Work until SIGTERM, then finish and report the jobs in hand."""
        from celery import signals

        self._engine.clear_orphans()

        @self._app.task(name=broker.TASK)
        def build(token: object) -> None:
            self._work(token)

        # Acknowledgements from pool threads wait for the event loop, which would sleep on.
        def stay_awake(sender: Any, **_: object) -> None:
            sender.timer.call_repeatedly(0.02, lambda: None)
            log.info("%s is ready for %s", self._name, ", ".join(self._targets))

        signals.worker_ready.connect(stay_awake)
        signals.setup_logging.connect(lambda **_: None, weak=False)
        warnings.filterwarnings("ignore", r"(?s).*(superuser privileges|on_connection_loss)")
        threading.Thread(target=self._beat, daemon=True).start()
        try:
            celery_worker: Any = self._app.Worker
            celery_worker(
                pool="threads",
                concurrency=self._services.settings.jobs,
                quiet=True,
                without_gossip=True,
                without_mingle=True,
                without_heartbeat=True,
            ).start()
        finally:
            self._finished.set()
            with contextlib.suppress(BuilderError):
                self._heartbeat(leaving=True)
        if self._refusal:
            raise self._refusal

    def _greet(self) -> protocol.Terms:
        warned = False
        while True:
            try:
                return self._heartbeat()
            except Unreachable as error:
                if not warned:
                    log.warning("%s; waiting for it", error.message)
                warned = True
                time.sleep(1)

    def _heartbeat(self, *, leaving: bool = False) -> protocol.Terms:
        beat = protocol.Heartbeat(
            name=self._name, targets=self._targets, leases=tuple(self._leases), leaving=leaving
        )
        return self._client.heartbeat(beat)

    def _beat(self) -> None:
        next_gc = time.monotonic() + GC_INTERVAL
        while not self._finished.wait(protocol.HEARTBEAT):
            try:
                self._terms = self._heartbeat()
            except UsageError as refusal:  # the coordinator came back as another one
                self._refusal = refusal
                self._engine.stop()
                signal.raise_signal(signal.SIGTERM)
                return
            except MachineError as error:
                log.debug("%s", error.message)
            if time.monotonic() > next_gc:
                next_gc = time.monotonic() + GC_INTERVAL
                threading.Thread(target=self._collect_garbage, daemon=True).start()

    def _collect_garbage(self) -> None:
        self._engine.clear_orphans()
        own = self._services
        trim_caches(own.settings.storage, own.cache, own.images)

    def _work(self, token: object) -> None:
        if not (isinstance(token, str) and re.fullmatch("[0-9a-f]{32}", token)):
            return
        # The coordinator sends an untaken job again, so a worker in trouble can let it go.
        if problem := self._machine.low_disk() or self._machine.cannot_build():
            log.warning("not taking jobs: %s", problem)
            self._finished.wait(30)
            return
        lease = Lease(self._client, token)
        self._leases.add(lease.id)
        try:
            self._build(lease)
        except Lapsed:
            log.debug("attempt %s is over or taken", token[:8])
        except BuilderError as error:
            log.warning("%s", error.message)
        finally:
            self._leases.discard(lease.id)

    def _pipeline(self) -> Pipeline:
        """This machine's pipeline, under the coordinator's latest terms and private names."""
        own, terms = self._services, self._terms
        terms = terms.replace(upstream_url=own.settings.upstream_url or terms.upstream_url)
        theirs = copy.copy(own)
        theirs.settings = own.settings.replace(**dict(terms))
        theirs.index = PackageIndex(theirs.settings, own.http, own.cache, self._client)
        return Pipeline(theirs)

    def _build(self, lease: Lease) -> None:
        job, own = lease.start(self._name), self._services
        job = job.replace(accel=job.accel and own.settings.accel)
        log.info("%s: building", job)
        with own.process.scratch() as scratch:
            workspace = Workspace(scratch / "log", scratch, kept=[self._client.inputs])
            result = run_job(job, self._pipeline(), lease, workspace)
            try:
                lease.upload("log", workspace.log)
                if isinstance(result, Outcome) and result.record:
                    lease.upload("wheel", workspace.output)
                lease.report(result)
            except (Lapsed, Unreachable):
                raise
            except MachineError as refused:
                result = Outcome(job=job, verdict=Verdict.of(refused))
                lease.report(result)
        log.info("%s: %s", job, result.verdict.status if isinstance(result, Outcome) else "waiting")
