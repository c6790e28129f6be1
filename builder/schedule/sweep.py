"""One pass of the daemon, for cron: poll, build, re-verify a few wheels, and report."""

import contextlib
import re
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from builder import files
from builder.config import Settings
from builder.errors import BuilderError, DamagedData, Interrupted, MachineError
from builder.jobs.executor import Executor
from builder.jobs.gc import collect_garbage
from builder.jobs.services import Services
from builder.jobs.verify_wheels import verify_published
from builder.keys import key_of
from builder.model import Status
from builder.pipeline.verify.verification import Verification
from builder.schedule.webhook import is_new_failure
from builder.schedule.wiring import Unattended
from builder.store import Build
from builder.store.state import State

REVERIFY_AFTER = 86400  # seconds


@dataclass
class SweepReport:
    builds: list[Build] = field(default_factory=list)
    new_failures: list[Build] = field(default_factory=list)
    yanks: list[str] = field(default_factory=list)
    differences: list[Verification] = field(default_factory=list)  # newly found
    unchecked: list[Verification] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)  # that the last sweep did not have
    unusable: bool = False  # whether there is any problem, new or not
    left: int = 0  # jobs for which there was no time


def only_sweep(settings: Settings) -> contextlib.AbstractContextManager[bool]:
    """Yield whether no other sweep is under way. If one is, it does this one's work too."""
    return files.locked(settings.data_dir / "run" / "sweep", wait=False)


def sweep(services: Services, executor: Executor, stop: threading.Event) -> SweepReport:
    store, machine, targets = services.store, services.machine, services.settings.served_targets
    parts, report = Unattended(services, executor), SweepReport()
    last_old_build, started = store.builds.last_id(), time.time()

    def enforce_budget() -> None:
        stop.wait(services.settings.watch.sweep_budget)
        stop.set()
        services.engine.stop()

    def done() -> bool:
        if paused := store.state.get("paused"):
            if store.queue.busy(targets):
                report.problems.append(f"Building is paused: {paused}.")
            return True
        parts.dependencies.advance(parts.watcher.watchlist)
        return stop.is_set() or not store.queue.busy(targets)

    threading.Thread(target=enforce_budget, daemon=True).start()
    with contextlib.suppress(Interrupted), parts.loop as loop:
        store.state.set("paused", None)
        poll = parts.watcher.poll()
        report.yanks, report.problems = poll.yanks, poll.problems
        loop.keep_busy(until=done)
        if not (stop.is_set() or machine.cannot_build() or machine.low_disk()):
            _reverify(services, report, started)
            collect_garbage(services)

    parts.webhook.deliver()
    report.problems += filter(None, [parts.webhook.problem])
    builds = store.builds.latest_after(last_old_build)
    errors = [build for build in builds if build.status == Status.ERROR]
    is_new = _news(store.state, [*report.problems, *map(_error_of, errors)])
    report.unusable = bool(report.problems or errors)
    report.problems = list(filter(is_new, report.problems))
    report.builds = [one for one in builds if one not in errors or is_new(_error_of(one))]
    report.new_failures = [b for b in report.builds if is_new_failure(store, b, last_old_build)]
    report.left = store.queue.counts()["ready"] if stop.is_set() else 0
    return report


def _error_of(build: Build) -> str:
    return f"{build.release}: {build.cause}"


def _news(state: State, problems: Sequence[str]) -> Callable[[str], bool]:
    """Keep this sweep's problems, and return a test of whether one is new since the last."""

    def kind(problem: str) -> str:
        return key_of(re.sub(r"[\d.]+ (B|[KMGT]iB|s)\b", "", problem))  # free space and time vary

    known = str(state.get("sweep.problems", "")).split()
    state.set("sweep.problems", " ".join(map(kind, problems)))
    return lambda problem: kind(problem) not in known


def _reverify(services: Services, report: SweepReport, started: float) -> None:
    wheels, settings = services.store.wheels, services.settings
    due = wheels.due_for_verification(started, started - REVERIFY_AFTER, settings.watch.reverify)
    for wheel in due:
        try:
            result = verify_published(wheel, services.pipeline, services.store, services.site)
        except Interrupted:
            raise
        except (BuilderError, OSError) as error:
            wheels.set_verified(wheel, None)
            report.problems.append(f"Could not re-verify {wheel.filename}: {error}")
            if isinstance(error, MachineError) and not isinstance(error, DamagedData):
                return
        else:
            if not result.checked:
                report.unchecked.append(result)
            elif not result.verified and wheel.verified is not False:
                report.differences.append(result)
