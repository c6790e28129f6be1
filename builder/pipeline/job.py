"""From a job to its outcome. Nothing here touches the database or the index."""

import contextlib
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from builder import __version__, files
from builder.diagnose.downloads import Downloads
from builder.diagnose.repairs import Repairer
from builder.errors import BuilderError, MachineError, Refusal
from builder.model.causes import Cause, Status
from builder.model.job import Checkpoint, Job, Needs, Outcome, Verdict
from builder.pipeline.attempt import WheelBuilder, best_attempt
from builder.pipeline.built import Built
from builder.pipeline.bundle import Bundler
from builder.pipeline.context import BuildContext
from builder.pipeline.inputs import Inputs, InputsFolder
from builder.pipeline.log import BuildLog
from builder.pipeline.plan import Planner
from builder.pipeline.rebuild import check_reproducible
from builder.pipeline.session import Session
from builder.pipeline.source import Source, find_source
from builder.pipeline.testing import WheelTester
from builder.pipeline.verdicts import WheelFailed
from builder.sandbox.plans import Product


@dataclass(frozen=True)
class Workspace:
    """Where the caller wants a job's files, and how it wants to hear of progress."""

    log: Path
    output: Path
    progress: Callable[[str], None] = lambda text: None
    kept: Sequence[InputsFolder] = ()
    product: Product = "wheel"
    source: Source | None = None  # in place of the job's sdist


def run_job(job: Job, context: BuildContext, built: Built, workspace: Workspace) -> Outcome | Needs:
    """Build and test one release, or name the releases that must be built first."""
    started, state, lock, failed = time.monotonic(), Checkpoint(basis=""), None, None
    with _open_log(job, context, workspace) as (log, scratch):
        try:
            session, builder, tester = _prepare(job, context, built, workspace, log, scratch)

            state = builder.resume(job.checkpoint)
            started -= sum(attempt.seconds for attempt in state.attempts)  # made before a wait
            while state.needs_attempt:  # each one after the first tries a repair
                step = builder.attempt(state)
                if isinstance(step, Needs):
                    return _waiting(job, step, log)
                state = step

            best = best_attempt(state.attempts)
            verdict, lock, record, failed = best.verdict, best.lock, best.record, best.failed_sha256
            if record:
                if needs := tester.still_needs(record, state):
                    return _waiting(job, needs, log)
                record = tester.final_tests(record)
                if context.settings.build_twice and state.basis:
                    record = check_reproducible(session, record)
                files.link(context.cache.path(record.untagged_sha256), workspace.output)
        except Exception as error:
            verdict, record = _verdict_of(error, log), None
            failed = error.sha256 if isinstance(error, WheelFailed) else None

        log.result(job, verdict)
        return Outcome(
            job=job.replace(checkpoint=None),
            verdict=verdict,
            attempts=tuple(attempt.summary for attempt in state.attempts),
            lock=lock,
            record=record,
            seconds=time.monotonic() - started,
            timings=log.timings,
            rebuilt=state.basis is not None,
            failed_sha256=failed,
        )


@contextlib.contextmanager
def _open_log(
    job: Job, context: BuildContext, workspace: Workspace
) -> Iterator[tuple[BuildLog, Path]]:
    """Count the job as running, and give it a log and a scratch folder."""
    with (
        context.machine.running_job(),
        context.cache.in_use(),
        contextlib.closing(BuildLog(workspace.log, workspace.progress)) as log,
        context.process.scratch() as scratch,
    ):
        log.note(f"version {__version__} starts on {job}")
        if job.has_private_sdist:
            log.mark_private(f"a private sdist of {job.name}")
        yield log, scratch


def _prepare(
    job: Job,
    context: BuildContext,
    built: Built,
    workspace: Workspace,
    log: BuildLog,
    scratch: Path,
) -> tuple[Session, WheelBuilder | Bundler, WheelTester]:
    """Fetch the sdist, and put together the parts that build and test it."""
    context = context.following(job.indexes, log.mark_private)
    recipe, limits = context.recipes.for_job(job)
    if recipe.private:
        log.mark_private("a private recipe")
    target = context.targets.get(job.target)
    inputs = Inputs(context, target, workspace.kept)
    session = Session(context, target, inputs, log, limits, scratch, job.accel)
    with log.phase("fetch"):
        source = workspace.source or find_source(job, target, context.index, inputs, limits.disk)
    context.machine.set_weight(source.contents.weight)
    tester = WheelTester(session, source, context.recipes.tests_for(job), built)
    if job.self_contained:
        return session, Bundler(session, job, built, tester), tester
    planner = Planner(context, target, inputs, built, job)
    downloads = Downloads(source.contents, context.sources.allows)
    repairer = Repairer(
        source.contents.paths, source.date, context.debian, context.targets, downloads
    )
    product, output = workspace.product, workspace.output
    builder = WheelBuilder(
        session, source, recipe, planner, repairer, tester, product=product, output=output
    )
    return session, builder, tester


def _waiting(job: Job, needs: Needs, log: BuildLog) -> Needs:
    log.note("waiting for " + ", ".join(map(str, needs.jobs)))
    return needs.replace(jobs=tuple(need.replace(indexes=job.indexes) for need in needs.jobs))


def _verdict_of(error: Exception, log: BuildLog) -> Verdict:
    if isinstance(error, BuilderError):
        return Verdict.of(error)
    if isinstance(error, OSError):
        return Verdict.of(MachineError.of(error))
    # A bug of ours must not take the daemon, or the other jobs, down with it.
    for line in traceback.format_exc().splitlines():
        log.note(line)
    detail, remedy = f"builder failed: {error!r}", "Please report it, with the log."
    return Verdict.of(Refusal(Cause.TOOL_CRASH, detail, remedy, status=Status.ERROR))
