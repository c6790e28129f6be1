"""Builds a wheel again from its lock alone."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from builder.errors import Refusal
from builder.model import Acceleration, Artifact, Cause, Lessons, Lock, LockedWheel, Record, Suspect
from builder.model.acceleration import step_down
from builder.model.procedure import CURRENT_PROCEDURE, PROCEDURES
from builder.pipeline.build.bundle import Bundler
from builder.pipeline.build.compile import Compiler
from builder.pipeline.build.normalise import Normaliser, NormalWheel
from builder.pipeline.containers import Containers
from builder.pipeline.inputs import Inputs, MissingInput
from builder.pipeline.log import BuildLog
from builder.resolve import sdist
from builder.resolve.built_wheels import BuiltWheel
from builder.upstream import Cache
from builder.wheels.compare import differences


@dataclass(frozen=True)
class Rebuild:
    """The wheel that a lock gave this time, or why it gave none."""

    wheel: NormalWheel | None = None
    failure: str = ""
    missing_inputs: tuple[str, ...] = ()
    used: Acceleration = Acceleration.NONE

    def gave(self, sha256: str) -> bool:
        return self.wheel is not None and self.wheel.record.sha256 == sha256


@dataclass(frozen=True)
class Rebuilder:
    compiler: Compiler
    normaliser: Normaliser
    bundler: Bundler
    containers: Containers
    inputs: Inputs
    cache: Cache
    log: BuildLog

    def rebuild(self, lock: Lock, sha256: str, lessons: Lessons | None = None) -> Rebuild:
        """Follow a lock, hoping for this hash. Raises MachineError only for a fault of our side."""
        if lock.procedure not in PROCEDURES:
            return Rebuild(
                failure=f"It was built by procedure {lock.procedure}, and this builder knows only "
                f"those up to {CURRENT_PROCEDURE}. Upgrade builder."
            )
        try:
            if missing := self._gather(lock):
                more = f" And {len(missing) - 1} more." if missing[1:] else ""
                return Rebuild(failure=missing[0] + more, missing_inputs=missing)
            plain_sha256 = lock.bundling.plain_sha256 if lock.bundling else sha256
            compile_once = functools.partial(self._compile, lock)
            again = self._until(plain_sha256, compile_once, lessons or Lessons())
            if again.wheel and lock.bundling:
                plain = BuiltWheel(again.wheel.record, again.wheel.path)
                return self._until(sha256, functools.partial(self._bundle, lock, plain), Lessons())
            return again
        except MissingInput as error:
            return Rebuild(failure=error.message, missing_inputs=(error.message,))
        except Refusal as refusal:
            return Rebuild(failure=f"The rebuild failed. {refusal.message}")

    def check_reproducible(self, record: Record, lessons: Lessons) -> Record:
        """Build a new wheel a second time. Raises Refusal unless it comes out the same."""
        self.log.announce("building a second time, to compare")
        second = self.rebuild(record.lock, record.untagged_sha256, lessons)
        if second.gave(record.untagged_sha256):
            return record.replace(built_twice=True)
        problem = "the second one failed"
        if second.wheel:
            problem = "; ".join(map(str, differences(record, second.wheel.contents)[:10]))
        remedy = "Remove the cause with a recipe, or turn build_twice off."
        raise Refusal(Cause.NOT_REPRODUCIBLE, f"Two builds differ: {problem}.", remedy)

    def _until(
        self, sha256: str, run: Callable[[Lessons], Rebuild | Lessons], lessons: Lessons
    ) -> Rebuild:
        """Step down until the hash is right. The lock once gave it, so any tool is suspect."""
        while True:
            result = run(lessons)
            if isinstance(result, Lessons):
                lessons = result
                continue
            lower = step_down(result.used, Suspect.COMPILERS)
            if result.gave(sha256) or lower == result.used:
                return result
            self.log.announce("trying again with every tool emulated")
            lessons = lessons.replace(acceleration=lower)

    def _compile(self, lock: Lock, lessons: Lessons) -> Rebuild | Lessons:
        source = sdist.inspect(self.inputs.artifact(lock.sdist), self.containers.limits.disk)
        ran = self.compiler.compile(lock, source, lessons)
        if isinstance(ran, Lessons):
            return ran
        problem = ran.failure and ran.failure.detail
        try:
            if not problem:
                return Rebuild(self.normaliser.normalise(lock, source, ran), used=ran.native.rung)
        except Refusal as refusal:
            problem = refusal.message
        return Rebuild(failure=f"The rebuild failed. {problem}", used=ran.native.rung)

    def _bundle(self, lock: Lock, plain: BuiltWheel, lessons: Lessons) -> Rebuild | Lessons:
        wheel = self.bundler.bundle(lock, plain, lessons)
        if isinstance(wheel, Lessons):
            return wheel
        was_native = bool(wheel.record.built.native_tools)
        return Rebuild(wheel, used=lessons.acceleration if was_native else Acceleration.NONE)

    def _gather(self, lock: Lock) -> tuple[str, ...]:
        """Fetch everything first, so that all that is gone can be named at once."""
        layers, debs = lock.layers.all, [*lock.cross_rust]
        debs += lock.bundling_debs if lock.bundling else ()
        for depth, layer in enumerate(layers, 1):
            if layer and not self.containers.has_image(lock.target, layers[:depth]):
                debs += layer
        artifacts = (lock.sdist, lock.target.pip, *lock.all_wheels)
        fetches = [
            *(functools.partial(self._artifact, one) for one in artifacts),
            *(functools.partial(self.inputs.source, one) for one in lock.sources),
            *(functools.partial(self.inputs.deb, one) for one in dict.fromkeys(debs)),
        ]
        missing = []
        for fetch in fetches:
            try:
                fetch()
            except MissingInput as error:
                missing.append(error.message)
        return tuple(missing)

    def _artifact(self, artifact: Artifact) -> Path:
        """Fetch an sdist or a wheel. A requirement that was built from source is built again."""
        try:
            return self.inputs.artifact(artifact)
        except MissingInput:
            if isinstance(artifact, LockedWheel) and artifact.lock:
                self.log.announce(f"rebuilding the build requirement {artifact.filename}")
                again = self.rebuild(artifact.lock, artifact.sha256)
                if again.wheel and again.gave(artifact.sha256):
                    return self.cache.add(again.wheel.path)
            raise
