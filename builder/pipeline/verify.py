"""Rebuilds a wheel from its record alone, and compares."""

import contextlib
from collections.abc import Callable, Sequence
from pathlib import Path

from builder import files
from builder.errors import Refusal
from builder.model import Job, Lock, Model, Record
from builder.pipeline import diagnose
from builder.pipeline.inputs import Inputs, MissingInput
from builder.pipeline.log import BuildLog
from builder.pipeline.steps import BuildFailed, Product, Steps
from builder.pipeline.workshop import Workshop
from builder.resolve import sdist
from builder.sandbox.images import tag_of
from builder.wheels.compare import Difference, differences


class Verification(Model):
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


class _Rebuilder:
    def __init__(
        self, workshop: Workshop, log: BuildLog, scratch: Path, kept: Sequence[Path | str]
    ) -> None:
        self.workshop, self.log, self.scratch, self.kept = workshop, log, scratch, kept
        self.missing: list[str] = []
        self.used_native = False

    def rebuild(self, lock: Lock, accel: bool) -> Product:
        inputs = Inputs(self.workshop, lock.target, self.kept)
        self._gather(lock, inputs, accel)
        job = Job(name=lock.sdist.name, version=lock.sdist.version, target=lock.target.name)
        limits = self.workshop.recipes.for_job(job)[1]
        steps = Steps(self.workshop, inputs, self.log, limits, self.scratch, accel)
        start = self.log.position
        try:
            return steps.produce(lock, sdist.inspect(inputs.artifact(lock.sdist), limits.disk))
        except BuildFailed as failure:
            if failure.exit.limit:
                raise steps.limit_refusal(failure.exit.limit) from None
            verdict = diagnose.scan(self.log.path, start).verdict()
            raise Refusal(verdict.cause or "unknown", verdict.detail or "") from None
        finally:
            self.used_native |= steps.tools is not None

    def _gather(self, lock: Lock, inputs: Inputs, accel: bool) -> None:
        """Fetch everything first, so that all that is gone can be named at once."""
        for artifact in (lock.sdist, lock.target.pip, *lock.wheels):
            try:
                inputs.artifact(artifact)
            except MissingInput as error:
                if inner := getattr(artifact, "lock", None):
                    self.log.announce(f"rebuilding the build requirement {artifact.filename}")
                    rebuilt = self.workshop.cache.add(self.rebuild(inner, accel).path)
                    if rebuilt.name == artifact.sha256:
                        continue
                self.missing.append(error.message)
        for depth, layer in enumerate(lock.layers, 1):
            if layer and not self.workshop.images.id_of(tag_of(lock.target, lock.layers[:depth])):
                for deb in layer:
                    try:
                        inputs.deb(deb)
                    except MissingInput as error:
                        self.missing.append(error.message)
        if self.missing:
            raise MissingInput(self.missing[0])


def verify(
    record: Record,
    workshop: Workshop,
    log_path: Path,
    *,
    kept: Sequence[Path | str] = (),
    progress: Callable[[str], None] = lambda text: None,
) -> Verification:
    """Raises MachineError only for a fault of this machine or its network."""
    blank = Verification(
        name=record.name,
        version=record.version,
        target=record.target,
        filename=record.filename,
        expected_sha256=record.untagged_sha256,
        log=log_path,
    )
    places = [*kept, *([f"{record.index_url}inputs/"] if record.index_url else [])]
    with (
        contextlib.closing(BuildLog(log_path, progress)) as log,
        workshop.owner.scratch() as scratch,
    ):
        rebuilder = _Rebuilder(workshop, log, scratch, places)
        result = _compare(record, blank, rebuilder, workshop.settings.accel)
        if not result.verified and rebuilder.used_native:
            log.announce("trying again with emulated compilers")
            result = _compare(record, blank, rebuilder, accel=False)
        log.note(result.detail)
        return result


def _compare(
    record: Record, blank: Verification, rebuilder: _Rebuilder, accel: bool
) -> Verification:
    try:
        product = rebuilder.rebuild(record.lock, accel)
    except MissingInput as error:
        missing = tuple(rebuilder.missing or [error.message])
        more = f" And {len(missing) - 1} more." if missing[1:] else ""
        return blank.replace(detail=f"{missing[0]}{more}", missing_inputs=missing)
    except Refusal as refusal:
        return blank.replace(detail=f"The rebuild failed. {refusal.message}")
    digest = files.sha256(product.path)
    if digest == record.untagged_sha256:
        return blank.replace(verified=True, sha256=digest, detail="The rebuild is identical.")
    found = tuple(differences(record, product.contents))
    summary = "; ".join(map(str, found[:10])) or "every file is the same, but the archive is not"
    return blank.replace(
        sha256=digest, differences=found, detail=f"The rebuild differs: {summary}."
    )
