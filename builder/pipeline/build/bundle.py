"""Makes a plain wheel self-contained, with auditwheel in the sandbox."""

import dataclasses
import functools
import time
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from builder import files
from builder.diagnose.scan import scan_log
from builder.errors import Refusal
from builder.model import Cause, Indexes, Job, Lock, LockedWheel, Record, Suspect, Target
from builder.model.acceleration import step_down
from builder.model.checkpoint import Attempt, Checkpoint, Lessons
from builder.model.lock import Bundling
from builder.pipeline.build.bundled_libraries import current_layers
from builder.pipeline.build.native_tools import NativeTools, ToolChooser
from builder.pipeline.build.normalise import NormalWheel, described
from builder.pipeline.containers import Containers, limit_refusal
from builder.pipeline.inputs import Inputs
from builder.pipeline.log import BuildLog
from builder.pipeline.plan.build_requirements import dependencies_of
from builder.pipeline.plan.source import artifact_of
from builder.pipeline.test.tester import WheelTester
from builder.resolve import metadata
from builder.resolve.built_wheels import Built, BuiltWheel
from builder.resolve.provider import Provider, Unresolvable
from builder.sandbox import Reply, Script, Targets
from builder.sandbox.replies import Bundled
from builder.sandbox.script_args import BundleArgs
from builder.sandbox.toolchains.python import Python
from builder.text import one_line
from builder.upstream import Cache, Debian, PackageIndex
from builder.wheels.audit import audit
from builder.wheels.libraries import system_packages

# The bundle step changes auditwheel's policy, so it is tried with each new minor version first.
TOOLS = ("auditwheel>=6.4,<6.9", "patchelf>=0.17.2")
TOOLS_AS_OF = datetime(2026, 12, 1, tzinfo=UTC)
_INHERITED = ("apt_build", "repairs", "failed_test", "private_causes")
_INSTEAD = "Leave out --self-contained, and install its `apt_runtime` beside the plain wheel."


def can_bundle(record: Record) -> bool:
    """Whether a wheel is a plain one with compiled code."""
    is_compiled = bool(record.sections) and not record.filename.endswith("-any.whl")
    return is_compiled and record.lock.bundling is None


@dataclass(frozen=True)
class Bundler:
    """Plans and follows the `bundling` of a lock."""

    containers: Containers
    chooser: ToolChooser
    inputs: Inputs
    targets: Targets
    debian: Debian
    cache: Cache
    log: BuildLog
    scratch: Path

    def plan(self, plain: Record, upstream: PackageIndex) -> Lock:
        """Add auditwheel and today's libraries to a plain wheel's lock."""
        if plain.private:
            self.log.mark_private("a private wheel")
        with self.log.phase("resolve"):
            layers = current_layers(plain, self.targets, self.debian)
            tools = _tools(plain.lock.target, upstream.following(Indexes()))
        own = None if layers == plain.lock.layers else layers
        bundling = Bundling(plain_sha256=plain.untagged_sha256, wheels=tools, layers=own)
        lock = plain.lock.replace(bundling=bundling)
        if any(map(self.debian.archive(lock.target).is_private, lock.bundling_debs)):
            self.log.mark_private("a private apt repository")
            lock = lock.replace(recipe=lock.recipe.replace(private=True))
        return lock

    def in_place_of(self, plain: NormalWheel, upstream: PackageIndex) -> NormalWheel:
        """Bundle a wheel that would be wrong without its libraries. Raises Refusal."""
        lock = self.plan(plain.record, upstream)
        assert lock.bundling
        lock = lock.replace(bundling=lock.bundling.replace(is_required=True))
        wheel: NormalWheel | Lessons = Lessons()
        while isinstance(wheel, Lessons):
            wheel = self.bundle(lock, BuiltWheel(plain.record, plain.path), wheel)
        return wheel

    def keep(self, wheel: NormalWheel) -> Record:
        """Put a new wheel in the cache, and return its record."""
        self.cache.add(wheel.path)
        lack = self.debian.lacks_security_updates(wheel.record.lock.target)
        more = [f"{lack}, so any library that it carries may have known flaws."] if lack else []
        return wheel.record.replace(warnings=(*wheel.record.warnings, *more))

    def bundle(self, lock: Lock, plain: BuiltWheel, lessons: Lessons) -> NormalWheel | Lessons:
        """Run auditwheel once. New lessons mean that it has to start again. Raises Refusal."""
        target, record = lock.target, plain.record
        assert lock.bundling
        # auditwheel reads every symbol, which is slow emulated.
        own = lock.replace(layers=lock.bundling_layers, wheels=lock.bundling.wheels)
        native = self.chooser.choose(own, lessons, Python.name)
        self.log.announce("bundling its libraries")
        start, output = self.log.position, files.partial(self.scratch / "bundled")
        reply = self._run(lock, plain, native, output)
        if reply.exit.status or not reply.filename:
            if limit := limit_refusal(reply.exit, self.containers.limits):
                raise limit
            if (lower := step_down(native.rung, Suspect.TOOLS)) < native.rung:
                self.log.note("trying again with the emulated Python")
                return lessons.replace(acceleration=lower)
            said = one_line(" ".join(scan_log(self.log.path, start).tail[-2:]), 600)
            raise Refusal(Cause.WRONG_WHEEL, f"auditwheel cannot bundle it: {said}", _INSTEAD)

        filename, bundled = reply.filename, reply.one(Bundled)
        contents = audit(output, filename, record.name, record.version, target, may_be_empty=False)
        # What is left is opened by name, or is a library that manylinux expects of the system.
        opened = {*record.apt_runtime} - {*bundled.packages} | {*lock.recipe.apt_runtime}
        linked = system_packages(output, filename, self.debian.contents(target))
        warnings = [
            f"No licence was found for the bundled {name}; add it before you pass the wheel on."
            for name in bundled.unlicensed
        ]
        return described(output, filename, contents, lock, native).replace(
            apt_runtime=tuple(sorted({*opened, *linked} - self.targets.installed(target))),
            warnings=(*record.warnings, *warnings),
            **{field: getattr(record, field) for field in _INHERITED},
        )

    def _run(self, lock: Lock, plain: BuiltWheel, native: NativeTools, output: Path) -> Reply:
        assert lock.bundling
        target, layers, record = lock.target, lock.bundling_layers, plain.record
        image = self.containers.image(target, layers.all)
        python = self.containers.python(target, layers.runtime)
        args = BundleArgs(
            filename=record.untagged_filename,
            triplet=target.architecture.triplet,
            dist_info=next(one for one in record.files if one.endswith(".dist-info/WHEEL"))[:-6],
            epoch=lock.epoch,
            strip=[],
            libraries=[],
            tag=None,
        )

        def link_debs(root: Path) -> None:
            for deb in lock.bundling_debs:
                files.link(self.inputs.deb(deb), root / deb.name)

        with self.cache.temporary_tree(link_debs) as debs, self.log.phase("bundle"):
            mounts = native.mounts | {"/debs": debs, f"/in/{args['filename']}": plain.path}
            mounts["/env"] = self.containers.environment(python, lock.bundling.wheels)
            environment = {"PATH": "/env/bin:/usr/bin:/bin", "SOURCE_DATE_EPOCH": str(lock.epoch)}
            script = Script("steps.bundle", target, image, args, mounts, environment, output)
            return self.containers.run(dataclasses.replace(script, interpreter=native.interpreter))


@dataclass(frozen=True)
class SelfContainedBuilder:
    """Makes the one attempt of a job whose plain wheel is built already."""

    job: Job
    built: Built
    bundler: Bundler
    tester: WheelTester
    upstream: PackageIndex  # builder's own tools do not come from the user's sources

    def start(self) -> Checkpoint:
        return Checkpoint(basis=self.job.work.key)

    def step(self, state: Checkpoint) -> Checkpoint:
        started = time.monotonic()
        plain = self.built.lookup(self.job.release, self.job.sdist_sha256)
        if not isinstance(plain, BuiltWheel):
            detail = f"There is no plain wheel to start from. {plain.detail if plain else ''}"
            raise Refusal(Cause.NOT_FOUND, detail.strip(), "Build it again.")
        lock = self.bundler.plan(plain.record, self.upstream)
        wheel = self.bundler.bundle(lock, plain, state.lessons)
        if isinstance(wheel, Lessons):
            return state.replace(lessons=wheel)
        record = self.tester.import_test(self.bundler.keep(wheel))
        attempt = Attempt(lock=lock, record=record, seconds=time.monotonic() - started)
        return state.replace(attempts=(attempt,))


def _tools(target: Target, index: PackageIndex) -> tuple[LockedWheel, ...]:
    read = functools.partial(metadata.of_file, index=index)
    provider = Provider(index, target, read, as_of=TOOLS_AS_OF, admits_sdist=lambda _: False)
    try:
        chosen = [one.file for one in provider.resolve(dependencies_of(TOOLS, target))]
    except Unresolvable as problem:
        detail = f"A self-contained wheel needs auditwheel and patchelf: {problem.reason}."
        remedy = "Use an upstream index that has their wheels."
        raise Refusal(Cause.MISSING_BUILD_DEPENDENCY, detail, remedy) from None
    artifacts = (artifact_of(file, index.download(file).name) for file in chosen if file)
    return tuple(LockedWheel(**artifact.model_dump()) for artifact in artifacts)
