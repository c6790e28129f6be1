"""Checks what a worker reports, and hands it to the coordinator."""

import shutil
from pathlib import Path

from builder import files
from builder.errors import Refusal
from builder.jobs.coordinator import Coordinator
from builder.model import Cause, Record, Release, Status, Verdict, shipped_targets
from builder.model.job import Job, Needs, Outcome
from builder.pipeline.plan.recipes import Recipes
from builder.store import QueuedJob, Store
from builder.wheels.audit import audit


class BadReport(Exception):
    """A report that cannot be about the job that the worker holds."""


def uploads_of(store: Store, claim: QueuedJob) -> Path:
    """The folder where a job's `log` and `wheel` wait for its report."""
    return store.root / "run" / "uploads" / claim.token


def accept(
    claim: QueuedJob,
    result: Outcome | Needs,
    store: Store,
    coordinator: Coordinator,
    recipes: Recipes,
) -> None:
    """Settle a job with a worker's report and uploads. Raises BadReport."""
    uploads = uploads_of(store, claim)
    if isinstance(result, Needs):
        if any(job.target != claim.job.target for job in result.jobs):
            raise BadReport("A job can need only releases for its own target.")
        result = result.replace(jobs=tuple(job.afresh() for job in result.jobs))
    else:
        job = claim.job.afresh()
        command = recipes.tests_for(job).command
        result = _checked(job, command, result, uploads / "wheel")
    if (uploads / "log").exists():
        path = store.root / claim.log
        files.make_dirs(path.parent)
        with (uploads / "log").open("rb") as part, path.open("ab") as whole:
            shutil.copyfileobj(part, whole)
        path.chmod(0o644)
        (uploads / "log").unlink()
    coordinator.settle(claim, result, uploads / "wheel")
    files.remove(uploads)


def _checked(job: Job, command: str | None, outcome: Outcome, wheel: Path) -> Outcome:
    record = outcome.record
    is_built = outcome.verdict.status == Status.BUILT
    if outcome.job.release != job.release or is_built != bool(record):
        raise BadReport(f"That is not a result for {job}.")
    outcome = outcome.replace(job=job)
    if record is None:
        return outcome
    lock = record.lock
    claimed = {record.release, Release(lock.target.name, lock.sdist.name, lock.sdist.version)}
    hashes = {record.sha256, record.untagged_sha256}
    if claimed != {job.release} or not wheel.exists() or hashes != {files.sha256(wheel)}:
        raise BadReport(f"The record does not match {job} and the uploaded wheel.")
    try:
        if job.sdist_sha256 not in (None, lock.sdist.sha256):
            raise Refusal(Cause.WRONG_WHEEL, "The worker built it from another sdist.")
        if command and (record.test_run is None or record.test_run.command != command):
            raise Refusal(Cause.TESTS_FAILED, "The worker did not run the test command.")
        if job.is_self_contained and not lock.bundling:
            raise Refusal(Cause.WRONG_WHEEL, "The worker did not make it self-contained.")
        _audit(record, wheel)
    except Refusal as refusal:
        return outcome.replace(verdict=Verdict.of(refusal), record=None)
    return outcome


def _audit(record: Record, wheel: Path) -> None:
    # The image of a user's own target need not be on this machine.
    target = shipped_targets().get(record.target, record.lock.target)
    filename = record.untagged_filename
    contents = audit(wheel, filename, record.name, record.version, target, may_be_empty=True)
    if contents.files != record.files:
        raise Refusal(Cause.WRONG_WHEEL, f"The files in {filename} are not those of its record.")
