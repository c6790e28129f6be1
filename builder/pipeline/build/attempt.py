"""One attempt at building an sdist: plan a lock, compile it, and take what comes out."""

import dataclasses
import functools
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from builder import files
from builder.diagnose.completeness import Completeness
from builder.diagnose.headers import Headers
from builder.diagnose.lock_policy import LINK_RUNTIME, refuse_mixed_policies, sharing_of
from builder.diagnose.next_attempt import after_attempt
from builder.diagnose.repairs import Evidence, Repairer
from builder.diagnose.scan import blocks, scan_log
from builder.diagnose.wrong_code import refuse_mixed_pointers, refuse_overruns, refuse_wrong_code
from builder.errors import Refusal
from builder.keys import key_of
from builder.model import Acceleration, Cause, Lock, Needs, Recipe, Verdict
from builder.model.checkpoint import Attempt, Checkpoint, Lessons
from builder.model.recipe import STATIC_CXX
from builder.pipeline.build.bundle import Bundler
from builder.pipeline.build.compile import Compilation, Compiler
from builder.pipeline.build.normalise import Normaliser, NormalWheel
from builder.pipeline.inputs import MissingDeb
from builder.pipeline.log import BuildLog
from builder.pipeline.plan.planner import Planner
from builder.pipeline.plan.source import Source
from builder.pipeline.test.import_results import WheelFailed
from builder.pipeline.test.tester import WheelTester
from builder.resolve.sdist import Sdist
from builder.sandbox.script_args import Product
from builder.upstream import Cache, PackageIndex

MAX_RESTARTS = 12  # of one attempt; only a backend that keeps asking for more comes near that
_NOT_LINKED_HERE = "{} needs Debian's libstdc++, and will not work on 32-bit Raspberry Pi OS."
Taken = tuple[Attempt, Evidence]


class Output(Protocol):
    """What the backend is asked to make, and what becomes of that."""

    @property
    def product(self) -> Product: ...

    def take(self, lock: Lock, compilation: Compilation) -> Taken: ...


@dataclass(frozen=True)
class FileOutput:
    """An sdist or metadata, which is only saved."""

    product: Product
    path: Path

    def take(self, lock: Lock, compilation: Compilation) -> Taken:
        if compilation.filename:
            files.link(compilation.path, self.path)
        return Attempt(lock=lock), Evidence()


@dataclass(frozen=True)
class WheelOutput:
    """A wheel, which is normalised, judged to be right and whole, and imported."""

    sdist: Sdist
    normaliser: Normaliser
    headers: Headers
    completeness: Completeness
    bundler: Bundler
    tester: WheelTester
    upstream: PackageIndex
    cache: Cache
    log: BuildLog
    product: Product = "wheel"

    def take(self, lock: Lock, compilation: Compilation) -> Taken:
        wheel, scan = self.normaliser.normalise(lock, self.sdist, compilation), compilation.scan
        with self.log.phase("audit"):
            refuse_mixed_pointers(blocks(self.log.path, compilation.log_start), lock)
            refuse_overruns(blocks(self.log.path, compilation.log_start), lock)
            refuse_wrong_code(wheel.path, lock, self.sdist, self.headers)
            shortfall = self.completeness.check(wheel.path, wheel.record, scan)
        if shortfall.unaccepted:
            verdict = shortfall.verdict(lock, scan.findings[0].verdict if scan.findings else None)
            evidence = Evidence(scan.findings, clues=scan.clues, repairs=tuple(shortfall.repairs))
            return Attempt(verdict=verdict, lock=lock), evidence

        with self.log.phase("audit"):
            sharing = sharing_of(wheel.path, lock, self.headers)
        if sharing.with_runtime and STATIC_CXX not in lock.recipe.ldflags:
            detail = f"{sharing.with_runtime[0]} shares pointers with Debian's libstdc++."
            remedy = f"For Raspberry Pi OS, add {STATIC_CXX} to `ldflags` in a recipe."
            verdict = Verdict.of(Refusal(Cause.UNSUPPORTED_PLATFORM, detail, remedy))
            return Attempt(verdict=verdict, lock=lock), Evidence(repairs=(LINK_RUNTIME,))
        if sharing.with_packages:
            wheel = self._with_its_libraries(wheel, sharing.with_packages[0])
            sharing = sharing_of(wheel.path, lock, self.headers)
        unsafe = [_NOT_LINKED_HERE.format(path) for path in sharing.with_runtime]

        self.cache.add(wheel.path)
        test_start, warnings = (
            self.log.position,
            (*shortfall.warnings, *wheel.record.warnings, *unsafe),
        )
        try:
            record = self.tester.import_test(wheel.record.replace(warnings=warnings))
        except Refusal as refusal:
            findings = scan_log(self.log.path, test_start).findings
            linking = tuple(finding for finding in findings if finding.rule.after_import)
            failed = refusal.wheel if isinstance(refusal, WheelFailed) else None
            attempt = Attempt(verdict=Verdict.of(refusal), lock=lock, failed_wheel=failed)
            dropped = scan.dropped_extension(has_compiled=bool(wheel.contents.binaries))
            return attempt, Evidence(linking + dropped)
        return Attempt(lock=record.lock, record=record), Evidence()

    def _with_its_libraries(self, plain: NormalWheel, package: str) -> NormalWheel:
        wheel = self.bundler.in_place_of(plain, self.upstream)
        refuse_mixed_policies(wheel.path)
        note = f"It carries its libraries, since it shares C++ pointers with {package}."
        return wheel.replace(warnings=(*wheel.record.warnings, note))


@dataclass(frozen=True)
class SdistBuilder:
    """Makes the attempts at one sdist."""

    source: Source
    recipe: Recipe
    planner: Planner
    compiler: Compiler
    output: Output
    repairer: Repairer
    max_repairs: int
    log: BuildLog

    def start(self) -> Checkpoint:
        return Checkpoint(basis=key_of(self.source.artifact.sha256, self.recipe.key))

    def step(self, state: Checkpoint) -> Checkpoint | Needs:
        """Run the build once, and return the state after that."""
        number, repair, started = len(state.attempts) + 1, state.next_repair, time.monotonic()
        if not state.restarts and repair:
            self.log.announce(f"attempt {number}: {repair.description}")
        elif not state.restarts:
            self.log.note(f"attempt {number}")
            self.planner.follow_debian()
        try:
            result = self._run(state)
        except MissingDeb:  # mirrors drop old versions, so the package lists may have gone stale
            if not self.planner.update_debian():
                raise
            result = state.lessons
        if isinstance(result, Needs):
            return result
        seconds = state.restart_seconds + time.monotonic() - started
        if isinstance(result, Lessons):
            restarts = state.restarts + 1
            return state.replace(lessons=result, restarts=restarts, restart_seconds=seconds)

        (attempt, evidence), rung = result, state.lessons.acceleration
        self.log.note(f"attempt {number} ended: {attempt.verdict.detail or 'built'}")
        attempt = attempt.replace(repair=repair, acceleration=rung, seconds=seconds)
        state = state.replace(restarts=0, restart_seconds=0)
        with self.log.phase("look up"):
            return after_attempt(state, attempt, evidence, self.repairer, self.max_repairs)

    def _run(self, state: Checkpoint) -> tuple[Attempt, Evidence] | Lessons | Needs:
        lock, evidence = None, Evidence()
        try:
            if state.restarts > MAX_RESTARTS:
                detail = f"Its backend still asked for more after {MAX_RESTARTS} rounds."
                raise Refusal(Cause.MISSING_BUILD_DEPENDENCY, detail)
            with self.log.phase("resolve"):
                recipe = functools.reduce(Recipe.merge, state.changes, self.recipe)
                plan = self.planner.plan(self.source, recipe, state.lessons)
            if isinstance(plan, Needs):
                return plan
            lock = plan
            used = ", ".join(f"{wheel.name} {wheel.version}" for wheel in lock.wheels) or "none"
            self.log.note(f"build requirements as of {lock.as_of or 'today (undated)'}: {used}")
            contents, product = self.source.contents, self.output.product
            ran = self.compiler.compile(lock, contents, state.lessons, product)
            if isinstance(ran, Lessons):
                return ran

            rung = Acceleration.FULL if lock.cross_rust else ran.native.rung
            evidence = Evidence((), ran.jobs, rung)
            if ran.failure:
                attempt = Attempt(verdict=ran.failure, lock=lock)
                seen = Evidence(ran.scan.findings, clues=ran.scan.clues)
            else:
                attempt, seen = self.output.take(lock, ran)
            return attempt, dataclasses.replace(seen, jobs=ran.jobs, used=rung)
        except Refusal as refusal:
            return Attempt(verdict=Verdict.of(refusal), lock=lock), evidence
