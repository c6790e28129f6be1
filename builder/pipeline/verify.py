"""Checks a record, by rebuilding its wheel and comparing."""

import contextlib
import dataclasses
from collections.abc import Callable, Sequence
from pathlib import Path

from builder import files
from builder.model.base import Model
from builder.model.job import Job
from builder.model.record import Record
from builder.pipeline.context import BuildContext
from builder.pipeline.inputs import Inputs, InputsFolder, ServedInputs
from builder.pipeline.log import BuildLog
from builder.pipeline.rebuild import Rebuild, rebuild
from builder.pipeline.session import Session
from builder.wheels.compare import Difference, differences


class Verification(Model):
    """The result of `builder verify` for one wheel."""

    name: str
    version: str
    target: str
    filename: str
    verified: bool = False
    detail: str = ""
    expected_sha256: str
    sha256: str | None = None
    differences: tuple[Difference, ...] = ()
    missing_inputs: tuple[str, ...] = ()
    log: Path


def verify(
    record: Record,
    context: BuildContext,
    *,
    kept: Sequence[InputsFolder] = (),
    progress: Callable[[str], None] = lambda text: None,
) -> Verification:
    """Rebuild and compare. Raises MachineError only for a fault of this machine or its network."""
    settings, target = context.settings, record.lock.target
    folder = settings.data_dir / "logs" / record.target / record.name
    log_path = folder / f"{record.version}-verify.log"
    files.remove(log_path)
    if record.index_url:
        kept = [*kept, ServedInputs(f"{record.index_url}inputs/")]
    job = Job(name=record.name, version=record.version, target=record.target)
    _, limits = context.recipes.for_job(job)
    with (
        contextlib.closing(BuildLog(log_path, progress)) as log,
        context.process.scratch() as scratch,
    ):
        inputs = Inputs(context, target, kept)
        session = Session(context, target, inputs, log, limits, scratch, settings.accel)
        again = rebuild(session, record.lock)
        result = _compare(record, again, log_path)
        if not result.verified and again.native:
            log.announce("trying again with emulated compilers")
            again = rebuild(dataclasses.replace(session, accel=False), record.lock)
            result = _compare(record, again, log_path)
        log.note(result.detail)
        return result


def _compare(record: Record, again: Rebuild, log: Path) -> Verification:
    blank = Verification(
        name=record.name,
        version=record.version,
        target=record.target,
        filename=record.filename,
        expected_sha256=record.untagged_sha256,
        log=log,
    )
    if again.wheel is None:
        return blank.replace(detail=again.failure, missing_inputs=again.missing_inputs)
    digest = again.wheel.record.sha256
    if digest == record.untagged_sha256:
        return blank.replace(verified=True, sha256=digest, detail="The rebuild is identical.")
    found = tuple(differences(record, again.wheel.contents))
    summary = "; ".join(map(str, found[:10])) or "every file is the same, but the archive is not"
    detail = f"The rebuild differs: {summary}."
    return blank.replace(sha256=digest, differences=found, detail=detail)
