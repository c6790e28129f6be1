"""Builds a wheel again from its lock alone."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from builder import files
from builder.errors import Refusal
from builder.model.base import Release
from builder.model.causes import Cause
from builder.model.job import Job
from builder.model.lock import Lock, LockedWheel
from builder.model.procedure import CURRENT_PROCEDURE, PROCEDURES
from builder.model.record import Record
from builder.pipeline.bundle import bundle
from builder.pipeline.compile import compile_sdist, diagnose_failure
from builder.pipeline.context import BuildContext
from builder.pipeline.inputs import Inputs, InputsFolder, MissingInput, ServedInputs
from builder.pipeline.log import BuildLog
from builder.pipeline.normalise import NormalWheel, normalise
from builder.pipeline.session import Session
from builder.resolve import sdist
from builder.wheels.compare import differences


@dataclass(frozen=True)
class Rebuild:
    """The wheel that a lock gave this time, or why it gave none."""

    wheel: NormalWheel | None = None
    failure: str = ""
    missing_inputs: tuple[str, ...] = ()
    native: bool = False  # whether native tools were used


def rebuild(session: Session, lock: Lock) -> Rebuild:
    """Follow a lock. Raises MachineError only for a fault of this machine or its network."""
    if lock.procedure not in PROCEDURES:
        return Rebuild(
            failure=f"It was built by procedure {lock.procedure}, and this builder knows only "
            f"those up to {CURRENT_PROCEDURE}. Upgrade builder."
        )
    native = False
    try:
        if missing := _gather(session, lock):
            more = f" And {len(missing) - 1} more." if missing[1:] else ""
            return Rebuild(failure=missing[0] + more, missing_inputs=missing)
        source = sdist.inspect(session.inputs.artifact(lock.sdist), session.limits.disk)
        compilation = compile_sdist(session, lock, source)
        native = bool(compilation.native.debs)
        if compilation.exit.status:
            verdict, _ = diagnose_failure(session, compilation)
            return Rebuild(failure=f"The rebuild failed. {verdict.detail}", native=native)
        wheel = normalise(session, lock, source, compilation)
        if lock.bundling:
            wheel = bundle(session, lock, wheel.record, wheel.path)
        return Rebuild(wheel, native=native)
    except MissingInput as error:
        return Rebuild(failure=error.message, missing_inputs=(error.message,))
    except Refusal as refusal:
        return Rebuild(failure=f"The rebuild failed. {refusal.message}", native=native)


def rebuild_exactly(session: Session, record: Record) -> Rebuild:
    """Rebuild a record's wheel, again with emulated compilers if native ones do not give it."""
    again = rebuild(session, record.lock)
    if again.native and not (again.wheel and again.wheel.record.sha256 == record.untagged_sha256):
        session.log.announce("trying again with emulated compilers")
        return rebuild(dataclasses.replace(session, accel=False), record.lock)
    return again


@contextlib.contextmanager
def open_rebuild(
    context: BuildContext,
    record: Record,
    *,
    trusted: bool,
    kept: Sequence[InputsFolder] = (),
    progress: Callable[[str], None],
) -> Iterator[Session]:
    """Open a session to rebuild a record in. It is `trusted` if this data directory made it."""
    settings, target = context.settings, record.lock.target
    log_path = verify_log(settings.data_dir, record.release)
    files.remove(log_path)
    if record.index_url:
        kept = [*kept, ServedInputs(f"{record.index_url}inputs/")]
    _, limits = context.recipes.for_job(Job(**record.release._asdict()))
    with (
        context.cache.in_use(),
        contextlib.closing(BuildLog(log_path, progress)) as log,
        context.process.scratch() as scratch,
    ):
        inputs = Inputs(context, target, kept, trusted=trusted)
        yield Session(context, target, inputs, log, limits, scratch, settings.accel)


def verify_log(data_dir: Path, release: Release) -> Path:
    return data_dir / "logs" / release.target / release.name / f"{release.version}-verify.log"


def check_reproducible(session: Session, record: Record) -> Record:
    """Build a new wheel a second time. Raises Refusal unless it comes out the same."""
    session.log.announce("building a second time, to compare")
    second = rebuild_exactly(session, record).wheel
    if second and second.record.sha256 == record.untagged_sha256:
        return record.replace(built_twice=True)
    problem = "the second one failed"
    if second:
        problem = "; ".join(map(str, differences(record, second.contents)[:10]))
    remedy = "Remove the cause with a recipe, or turn build_twice off."
    raise Refusal(Cause.NOT_REPRODUCIBLE, f"Two builds differ: {problem}.", remedy)


def _gather(session: Session, lock: Lock) -> tuple[str, ...]:
    """Fetch everything first, so that all that is gone can be named at once."""
    missing = []
    for artifact in (lock.sdist, lock.target.pip, *lock.all_wheels):
        try:
            session.inputs.artifact(artifact)
        except MissingInput as error:
            if not (isinstance(artifact, LockedWheel) and _rebuild_requirement(session, artifact)):
                missing.append(error.message)
    for source in lock.sources:
        try:
            session.inputs.source(source)
        except MissingInput as error:
            missing.append(error.message)
    layers, debs = (
        lock.layers.all,
        [*lock.cross_rust, *(lock.bundling_debs if lock.bundling else ())],
    )
    for depth, layer in enumerate(layers, 1):
        if layer and not session.inputs.has_image(layers[:depth]):
            debs += layer
    for deb in dict.fromkeys(debs):
        try:
            session.inputs.deb(deb)
        except MissingInput as error:
            missing.append(error.message)
    return tuple(missing)


def _rebuild_requirement(session: Session, wheel: LockedWheel) -> bool:
    """Put a requirement that was built from source in the cache. Returns whether that worked."""
    if wheel.lock is None:
        return False
    session.log.announce(f"rebuilding the build requirement {wheel.filename}")
    again = rebuild(session, wheel.lock).wheel
    return again is not None and session.context.cache.add(again.path).name == wheel.sha256
