"""Audits the wheel that a build made, and rewrites it so that its bytes are reproducible."""

import platform
from dataclasses import dataclass
from pathlib import Path

from builder import __version__, files
from builder.errors import Refusal
from builder.model import Cause, Lock, Record, now
from builder.model.procedure import PROCEDURES
from builder.model.record import Provenance
from builder.pipeline.build.compile import Compilation
from builder.pipeline.build.native_tools import NativeTools
from builder.pipeline.containers import Containers
from builder.pipeline.log import BuildLog
from builder.pipeline.plan.source import check_python
from builder.resolve import metadata
from builder.resolve.sdist import Sdist
from builder.sandbox import Script, host
from builder.sandbox.replies import Owners
from builder.sandbox.script_args import NormaliseArgs
from builder.sandbox.toolchains.utilities import Utilities
from builder.wheels.audit import audit, refuse_bad_metadata
from builder.wheels.contents import WheelContents
from builder.wheels.elf import MAX_NAMED
from builder.wheels.tagging import platform_tag

_ALWAYS_THERE = {"libc6", "libgcc-s1"}


@dataclass(frozen=True)
class NormalWheel:
    """A finished wheel, not yet tested, and its record."""

    path: Path
    record: Record
    contents: WheelContents

    def replace(self, **changes: object) -> "NormalWheel":
        """Change fields of the record."""
        return NormalWheel(self.path, self.record.replace(**changes), self.contents)


@dataclass(frozen=True)
class Normaliser:
    containers: Containers
    utilities: Utilities
    log: BuildLog

    def normalise(self, lock: Lock, source: Sdist, compilation: Compilation) -> NormalWheel:
        """Finish the wheel of a build that succeeded. Raises Refusal for a bad one."""
        filename, raw = compilation.filename, compilation.path
        if filename is None:
            raise Refusal(Cause.WRONG_WHEEL, "The build ended without leaving a wheel.")
        name, version, target = lock.sdist.name, lock.sdist.version, lock.target
        has_code = any(path.endswith(".py") and path != "setup.py" for path in source.paths)

        def audited(path: Path) -> WheelContents:
            with self.log.phase("audit"):
                return audit(path, filename, name, version, target, may_be_empty=not has_code)

        contents, tag, procedure = audited(raw), None, PROCEDURES[lock.procedure]
        if procedure.skips_metadata_hook:  # after which pip would have made these checks
            refuse_bad_metadata(contents.metadata)
            check_python(name, version, metadata.parse(contents.metadata).requires_python, target)
        if procedure.tags_machine_code and filename.endswith("-any.whl"):
            tag = platform_tag(contents, source.paths, target)
        opened = sorted({name for one in contents.binaries.values() for name in one.opened})
        args = NormaliseArgs(
            triplet=target.architecture.triplet,
            dist_info=contents.dist_info,
            epoch=lock.epoch,
            strip=[path for path, one in contents.binaries.items() if lock.strip and one.has_debug],
            libraries=[*contents.libraries, *opened[:MAX_NAMED]],
            tag=tag,
        )
        image, final = self.containers.image(target, lock.layers.all), files.partial(raw)
        script = Script("steps.normalise", target, image, args, {"/in/wheel": raw}, output=final)
        native = bool(compilation.native.tools) and self.utilities.has_zlib_of(lock)
        with self.log.phase("normalise"):
            owners = self.utilities.run(script, native=native).one(Owners).packages
        raw.unlink()

        final_name = f"{filename.rsplit('-', 3)[0]}-{tag}.whl" if tag else filename
        wheel = described(final, final_name, audited(final), lock, compilation.native)
        rust = target.rust_packages if lock.recipe.rust else ()
        # A library that it only opens is needed if it was installed for this build's sake.
        added = {deb.name for layer in lock.layers.extras for deb in layer}
        needed = {one for name, one in owners.items() if name in contents.libraries or one in added}
        return wheel.replace(
            apt_build=tuple(sorted({*lock.recipe.apt, *rust})),
            apt_runtime=tuple(sorted({*needed, *lock.recipe.apt_runtime} - _ALWAYS_THERE)),
            built=wheel.record.built.replace(jobs=compilation.jobs),
        )


def described(
    path: Path, filename: str, contents: WheelContents, lock: Lock, native: NativeTools
) -> NormalWheel:
    """Start the record of a wheel that has just been made."""
    digest = files.sha256(path)
    built = Provenance(
        at=now(),
        builder=__version__,
        host=platform.machine(),
        qemu=host.qemu_version(lock.target.architecture),
        native_tools=native.debs,
        jobs=1,
    )
    record = Record(
        name=lock.sdist.name,
        version=lock.sdist.version,
        target=lock.target.name,
        filename=filename,
        sha256=digest,
        untagged_filename=filename,
        untagged_sha256=digest,
        lock=lock,
        apt_build=(),
        apt_runtime=(),
        files=contents.files,
        sections=contents.sections,
        imports=(),
        warnings=tuple(contents.warnings),
        built=built,
    )
    return NormalWheel(path, record, contents)
