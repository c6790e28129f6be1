"""Audits the wheel that a build made, and rewrites it so that its bytes are reproducible."""

import platform
from dataclasses import dataclass
from pathlib import Path

from builder import __version__, files
from builder.errors import Refusal
from builder.model.base import now
from builder.model.causes import Cause, Tested
from builder.model.inputs import Deb
from builder.model.lock import Lock
from builder.model.record import Provenance, Record
from builder.model.target import ARCH
from builder.pipeline.compile import Compilation
from builder.pipeline.session import Session
from builder.resolve.sdist import Sdist
from builder.sandbox import host
from builder.sandbox.plans import FinishPlan
from builder.wheels.audit import audit
from builder.wheels.contents import WheelContents

_ALWAYS_THERE = {"libc6", "libgcc-s1"}


@dataclass(frozen=True)
class NormalWheel:
    """A finished wheel, not yet tested, and its record."""

    path: Path
    record: Record
    contents: WheelContents


def normalise(session: Session, lock: Lock, source: Sdist, compilation: Compilation) -> NormalWheel:
    """Finish the wheel of a build that succeeded. Raises Refusal for a bad one."""
    filename, raw = compilation.filename, compilation.path
    if filename is None:
        raise Refusal(Cause.WRONG_WHEEL, "The build ended without leaving a wheel.")
    name, version, target = lock.sdist.name, lock.sdist.version, lock.target
    has_code = any(path.endswith(".py") and path != "setup.py" for path in source.paths)

    def audited(path: Path) -> WheelContents:
        with session.log.phase("audit"):
            return audit(path, filename, name, version, target, may_be_empty=not has_code)

    contents = audited(raw)
    plan = FinishPlan(
        triplet=ARCH.triplet,
        dist_info=contents.dist_info,
        epoch=lock.epoch,
        strip=[path for path, one in contents.binaries.items() if lock.strip and one.has_debug],
        libraries=contents.libraries,
    )
    image, final = session.image(lock.layers.all), files.partial(session.scratch / "final")
    scripts, utilities = session.context.scripts, session.context.utilities
    native = bool(compilation.native.debs) and utilities.has_zlib_of(lock)
    run = utilities.run_script if native else scripts.run_trusted
    with session.log.phase("normalise"):
        reply = run("finish", target, image, plan, {"/in/wheel": raw}, final)
    raw.unlink()

    contents, digest = audited(final), files.sha256(final)
    owners: dict[str, str] = reply.values("owners")[0]  # library to Debian package
    rust = target.rust_packages if lock.recipe.rust else ()
    record = Record(
        name=name,
        version=version,
        target=target.name,
        filename=filename,
        sha256=digest,
        untagged_filename=filename,
        untagged_sha256=digest,
        lock=lock,
        apt_build=tuple(sorted({*lock.recipe.apt, *rust})),
        apt_runtime=tuple(sorted({*owners.values(), *lock.recipe.apt_runtime} - _ALWAYS_THERE)),
        files=contents.files,
        sections=contents.sections,
        imports=(),
        tested=Tested.PARTIAL,
        warnings=tuple(contents.warnings),
        built=provenance(compilation.native.debs, compilation.jobs),
    )
    return NormalWheel(final, record, contents)


def provenance(native_tools: tuple[Deb, ...], jobs: int) -> Provenance:
    return Provenance(
        at=now(),
        builder=__version__,
        host=platform.machine(),
        qemu=host.qemu_version(),
        native_tools=native_tools,
        jobs=jobs,
    )
