"""Makes the self-contained twin of a plain wheel, with auditwheel in the sandbox."""

import functools
import time
from datetime import UTC, datetime
from pathlib import Path

from builder import files
from builder.diagnose.scan import scan_log
from builder.errors import Interrupted, MachineError, Refusal
from builder.model.causes import Cause, Status, Tested
from builder.model.indexes import Indexes
from builder.model.job import Attempt, Checkpoint, Job, Verdict
from builder.model.lock import Bundling, Lock, LockedWheel
from builder.model.record import Record
from builder.model.target import ARCH
from builder.pipeline.built import Built, BuiltWheel
from builder.pipeline.bundled_libraries import current_layers
from builder.pipeline.limits import limit_refusal
from builder.pipeline.normalise import NormalWheel, provenance
from builder.pipeline.plan import dependencies_of
from builder.pipeline.session import Session
from builder.pipeline.source import artifact_of
from builder.pipeline.testing import WheelTester
from builder.resolve import metadata
from builder.resolve.provider import Provider, Unresolvable
from builder.sandbox.environments import Interpreter
from builder.sandbox.plans import BundlePlan
from builder.sandbox.scripts import Reply
from builder.sandbox.toolchains.base import StandIn, Unavailable
from builder.sandbox.toolchains.python import Python
from builder.text import one_line
from builder.wheels.audit import audit
from builder.wheels.libraries import system_packages

# images/bundle.py changes auditwheel's policy, so it is tried with each new minor version first.
TOOLS = ("auditwheel>=6.4,<6.9", "patchelf>=0.17.2")
TOOLS_AS_OF = datetime(2026, 12, 1, tzinfo=UTC)
_INSTEAD = "Leave out --self-contained, and install its `apt_runtime` beside the plain wheel."


def can_bundle(record: Record) -> bool:
    """Whether a wheel is a plain one with compiled code."""
    is_compiled = bool(record.sections) and not record.filename.endswith("-any.whl")
    return is_compiled and record.lock.bundling is None


class Bundler:
    """Takes the place of WheelBuilder in a self-contained job. It makes one attempt."""

    def __init__(self, session: Session, job: Job, built: Built, tester: WheelTester) -> None:
        self._session, self._job, self._built, self._tester = session, job, built, tester

    def resume(self, saved: Checkpoint | None) -> Checkpoint:
        made = [attempt.record for attempt in saved.attempts if attempt.record] if saved else []
        for record in made:
            if saved and record.lock.bundling and self._has(record):
                return saved
        return Checkpoint(basis="self-contained")

    def attempt(self, state: Checkpoint) -> Checkpoint:
        session, job, started = self._session, self._job, time.monotonic()
        plain = self._built.lookup(job.release, job.sdist_sha256)
        if not isinstance(plain, BuiltWheel):
            reason = f" {plain.detail}" if plain else ""
            detail = f"There is no plain wheel to start from.{reason}"
            raise Refusal(Cause.NOT_FOUND, detail, "Build it again.")
        if plain.record.private:
            session.log.mark_private("a private wheel")
        with session.log.phase("resolve"):
            lock = plain.record.lock.replace(bundling=self._bundling(plain.record))
        wheel = bundle(session, lock, plain.record, plain.path)
        inherited = {"failed_test", "private_causes"}
        record = wheel.record.replace(**{key: getattr(plain.record, key) for key in inherited})
        if lack := session.context.debian.lacks_security_updates(session.target.suite):
            warning = f"{lack}, so any library that it carries may have known flaws."
            record = record.replace(warnings=(*record.warnings, warning))
        session.context.cache.add(wheel.path)
        attempt = Attempt(
            verdict=Verdict(status=Status.BUILT),
            lock=lock,
            record=self._tester.import_test(record),
            seconds=time.monotonic() - started,
        )
        return state.replace(attempts=(attempt,))

    def _has(self, record: Record) -> bool:
        return self._session.context.cache.find(record.untagged_sha256) is not None

    def _bundling(self, plain: Record) -> Bundling:
        context = self._session.context
        layers = current_layers(plain, context.targets, context.debian)
        return Bundling(
            plain_sha256=plain.untagged_sha256,
            wheels=self._tools(),
            layers=None if layers == plain.lock.layers else layers,
        )

    def _tools(self) -> tuple[LockedWheel, ...]:
        # These are builder's own tools, so they do not come from the user's sources.
        target, index = self._session.target, self._session.context.index.following(Indexes())
        read = functools.partial(metadata.of_file, index=index, cache=self._session.context.cache)
        provider = Provider(index, target, read, as_of=TOOLS_AS_OF, wheels_only=True)
        try:
            chosen = [one.file for one in provider.resolve(dependencies_of(TOOLS, target))]
        except Unresolvable as problem:
            detail = f"A self-contained wheel needs auditwheel and patchelf: {problem.reason}."
            remedy = "Use an upstream index that has their wheels."
            raise Refusal(Cause.MISSING_BUILD_DEPENDENCY, detail, remedy) from None
        artifacts = (artifact_of(file, index.download(file).name) for file in chosen if file)
        return tuple(LockedWheel(**artifact.model_dump()) for artifact in artifacts)


def bundle(session: Session, lock: Lock, plain: Record, path: Path) -> NormalWheel:
    """Follow a lock's `bundling`, from the plain wheel at `path`. Raises Refusal."""
    context, target = session.context, lock.target
    output, native = files.partial(session.scratch / "bundled"), _native_python(session, lock)
    session.log.announce("bundling its libraries")
    start, reply = session.log.position, _run(session, lock, plain, path, output, native)
    if reply.exit.status and native:
        session.log.note("trying again with the emulated Python")
        native, start = None, session.log.position
        reply = _run(session, lock, plain, path, output, native)
    if reply.exit.status or not reply.filenames:
        said = one_line(" ".join(scan_log(session.log.path, start).tail[-2:]), 600)
        failure = Refusal(Cause.WRONG_WHEEL, f"auditwheel cannot bundle it: {said}", _INSTEAD)
        raise limit_refusal(reply.exit, session.limits) or failure

    filename, digest = reply.filenames[0], files.sha256(output)
    contents = audit(output, filename, plain.name, plain.version, target, may_be_empty=False)
    # What is left is opened by name, or is a library that manylinux expects of the system.
    opened = {*plain.apt_runtime} - {*reply.values("bundled")[0]} | {*lock.recipe.apt_runtime}
    linked = system_packages(output, filename, context.debian.contents(target.suite))
    warnings = [
        f"No licence was found for the bundled {name}; add it before you pass the wheel on."
        for name in reply.values("unlicensed")[0]
    ]
    record = Record(
        **plain.release._asdict(),
        filename=filename,
        sha256=digest,
        untagged_filename=filename,
        untagged_sha256=digest,
        lock=lock,
        apt_build=plain.apt_build,
        apt_runtime=tuple(sorted({*opened, *linked} - context.targets.installed(target))),
        files=contents.files,
        sections=contents.sections,
        imports=(),
        tested=Tested.PARTIAL,
        repairs=plain.repairs,
        warnings=(*plain.warnings, *warnings),
        built=provenance(native.debs if native else (), jobs=1),
    )
    return NormalWheel(output, record, contents)


def _native_python(session: Session, lock: Lock) -> StandIn | None:
    """auditwheel reads every symbol in Python, which takes minutes under emulation."""
    python = next(one for one in session.context.toolchains if one.name == Python.name)
    try:
        in_its_image = lock.replace(layers=lock.bundling_layers)
        return python.prepare(in_its_image, session.image) if session.accel else None
    except Interrupted:
        raise
    except (Unavailable, MachineError, Refusal) as reason:
        session.log.note(f"using the emulated Python: {reason}")
        return None


def _run(
    session: Session, lock: Lock, plain: Record, path: Path, output: Path, native: StandIn | None
) -> Reply:
    assert lock.bundling
    context, inputs, layers = session.context, session.inputs, lock.bundling_layers
    image, python = (
        session.image(layers.all),
        Interpreter(lock.target, session.image([layers.runtime])),
    )
    plan = BundlePlan(
        filename=plain.untagged_filename,
        triplet=ARCH.triplet,
        dist_info=next(one for one in plain.files if one.endswith(".dist-info/WHEEL"))[:-6],
        epoch=lock.epoch,
        strip=[],
        libraries=[],
    )

    def link_debs(root: Path) -> None:
        for deb in lock.bundling_debs:
            files.link(inputs.deb(deb), root / deb.name)

    with context.cache.temporary_tree(link_debs) as debs, session.log.phase("bundle"):
        mounts = {
            "/env": context.environments.for_build(python, lock.bundling.wheels, inputs.artifact),
            "/debs": debs,
            f"/in/{plan['filename']}": path,
        }
        return context.scripts.run(
            "bundle",
            lock.target,
            image,
            plan,
            log=session.log.sink(session.limits.log),
            limits=session.limits,
            mounts=mounts | dict(native.mounts if native else {}),
            environment={"PATH": "/env/bin:/usr/bin:/bin", "SOURCE_DATE_EPOCH": str(lock.epoch)},
            output=output,
        )
