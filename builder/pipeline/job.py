"""Job to Outcome. Nothing here touches the database or the index."""

import contextlib
import threading
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from builder import __version__, files
from builder.errors import BuilderError, MachineError, Refusal
from builder.model import Attempt, Job, Needs, Outcome, Verdict
from builder.pipeline import repair
from builder.pipeline.attempt import Attempts, Trial
from builder.pipeline.inputs import Inputs
from builder.pipeline.log import BuildLog
from builder.pipeline.plan import Built, Waiting, find_source
from builder.pipeline.steps import Steps
from builder.pipeline.workshop import Workshop


@dataclass(frozen=True)
class Workspace:
    """Where the caller wants a job's files, and how it wants to hear of progress."""

    log: Path
    wheel: Path
    progress: Callable[[str], None] = lambda text: None
    kept: Sequence[Path | str] = ()


def run_job(
    job: Job, workshop: Workshop, built: Built, workspace: Workspace, *, metadata_only: bool = False
) -> Outcome | Needs:
    """With `metadata_only`, the file left at `workspace.wheel` is the METADATA alone."""
    started = time.monotonic()
    trials: list[Trial] = []
    with _session(job, workshop, workspace) as (log, scratch):
        try:
            recipe, limits = workshop.recipes.for_job(job)
            inputs = Inputs(workshop, workshop.target(job.target), workspace.kept)
            with log.phase("fetch"):
                source = find_source(job, workshop, inputs, limits.disk)
            steps = Steps(workshop, inputs, log, limits, scratch, job.accel)
            attempts = Attempts(job, source, steps, built, metadata_only)

            trials.append(attempts.run(recipe))
            while len(trials) <= workshop.settings.repairs and (
                mend := repair.propose(trials[-1], source, steps)
            ):
                recipe = recipe.merge(mend.recipe)
                trials.append(attempts.run(recipe, mend))

            best = attempts.conclude(trials)
            if best.path:
                files.link(best.path, workspace.wheel)
        except Waiting as waiting:
            log.note("waiting for " + ", ".join(map(str, waiting.jobs)))
            return Needs(jobs=waiting.jobs)
        except Exception as error:
            best = Trial(_verdict_of(error, log))

        log.result(job, best.verdict)
        return Outcome(
            job=job,
            verdict=best.verdict,
            attempts=tuple(_summary(trial) for trial in trials),
            lock=best.lock,
            record=best.record,
            seconds=time.monotonic() - started,
            timings=log.timings,
        )


@contextlib.contextmanager
def _session(job: Job, workshop: Workshop, workspace: Workspace) -> Iterator[tuple[BuildLog, Path]]:
    workshop.jobs_running.add(threading.get_ident())
    try:
        with (
            contextlib.closing(BuildLog(workspace.log, workspace.progress)) as log,
            workshop.owner.scratch() as scratch,
        ):
            log.note(f"version {__version__} starts on {job}")
            yield log, scratch
    finally:
        workshop.jobs_running.discard(threading.get_ident())


def _summary(trial: Trial) -> Attempt:
    mend = trial.repair.description if trial.repair else None
    return Attempt(verdict=trial.verdict, seconds=trial.seconds, repair=mend)


def _verdict_of(error: Exception, log: BuildLog) -> Verdict:
    if isinstance(error, Refusal | MachineError):
        return Verdict.of(error)
    if isinstance(error, BuilderError):
        return Verdict.of(MachineError(error.message, error.remedy))
    if isinstance(error, OSError):
        return Verdict.of(MachineError(f"{error}.", "Check the disk and its permissions."))
    # A bug of ours must not take the daemon, or the other jobs, down with it.
    for line in traceback.format_exc().splitlines():
        log.note(line)
    remedy = "Please report it, with the log."
    return Verdict.of(Refusal("tool-crash", f"builder failed: {error!r}", remedy, status="error"))
