"""Tests a job's wheel: the import test, and then any test command."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from builder.diagnose.scan import scan_log
from builder.errors import Refusal
from builder.model import Attempt, Cause, Checkpoint, Limits, Needs, Record, Tested, WheelTests, now
from builder.model.record import WheelTestRun
from builder.pipeline.containers import limit_refusal
from builder.pipeline.inputs import Inputs
from builder.pipeline.log import BuildLog
from builder.pipeline.plan.build_requirements import dependencies_of
from builder.pipeline.plan.source import Source, job_for
from builder.pipeline.test.clean_container import CleanContainer
from builder.pipeline.test.dependencies import Dependencies, DependencyFinder
from builder.pipeline.test.import_results import WheelFailed
from builder.pipeline.test.import_test import ImportTest
from builder.sandbox import Exit
from builder.sandbox.script_args import CommandArgs, SdistArgs

MAX_NEEDS = 500
SOURCE = "{source}"  # in a test command, the unpacked sdist


@dataclass(frozen=True)
class WheelTester:
    """Runs the tests of one job, on wheels that are in the cache."""

    tests: WheelTests
    source: Source
    finder: DependencyFinder
    imports: ImportTest
    container: CleanContainer
    inputs: Inputs
    limits: Limits
    log: BuildLog

    def import_test(self, record: Record) -> Record:
        """Import the wheel with the requirements that need no build. Raises Refusal."""
        return self._noted(*self.imports.run(record, self._dependencies(record)))

    def still_needs(self, record: Record, state: Checkpoint) -> Needs | None:
        """Name the requirements to build before the final tests, if those may build any."""
        if not self.tests.may_build:
            return None
        with self.log.phase("resolve"):
            unbuilt = self.finder.unbuilt(record)
        tests = self.tests.for_dependency()
        jobs = [job_for(file, record.target).replace(tests=tests) for file in unbuilt]
        jobs = [job for job in jobs if job.release not in state.awaited][:MAX_NEEDS]
        return Needs(jobs=tuple(jobs), for_tests=True) if jobs else None

    def final_tests(self, record: Record) -> Record:
        """Import it again if it now has more requirements, and run the command. Raises Refusal."""
        tests, run = self.tests, record.test_run
        if run and not tests.may_build:
            return record
        beside = self._dependencies(record)
        if run is None or run.installed != beside.filenames:
            record, _ = self.imports.run(record, beside)
        passed = run.model_dump(include={"command", "requires", "checkout_sha256"}) if run else {}
        if tests.command:
            self._run_command(record, beside, tests.command)
            record, checkout = record.replace(failed_test=None), tests.checkout
            passed = {"command": tests.command, "requires": tests.requires}
            passed["checkout_sha256"] = checkout and checkout.sha256
        record = self._noted(record, beside, **passed)
        return record.replace(tested=Tested.TESTS) if passed.get("command") else record

    def _dependencies(self, record: Record) -> Dependencies:
        with self.log.phase("resolve"):
            return self.finder.ready(record)

    def _noted(self, record: Record, beside: Dependencies, **passed: Any) -> Record:
        """Put the conditions of a test in the record, with all that was private about them."""
        required = {*(wheel.name for wheel in beside.wheels), *beside.missing}
        run = WheelTestRun(
            at=now(),
            with_deps=self.tests.may_build,
            installed=beside.filenames,
            missing=tuple(beside.missing),
            private=tuple(sorted(required & self.finder.index.private_names)),
            **passed,
        )
        causes = tuple(sorted({*record.private_causes, *self.finder.index.private_causes}))
        return record.replace(test_run=run, private_causes=causes)

    def _run_command(self, record: Record, beside: Dependencies, command: str) -> None:
        for wanted in dependencies_of(self.tests.requires, record.lock.target):
            if reason := beside.missing.get(wanted.name):
                detail = f"The test requirement {wanted} cannot be had: {reason}."
                remedy = f"Check its name, or see `builder explain {wanted.name}`."
                raise Refusal(Cause.TESTS_FAILED, detail, remedy, subject=wanted.name)
        args, mounts = command_args(command, self.source, self.inputs)
        if checkout := self.tests.checkout:
            mounts["/in/checkout"] = self.inputs.checkout(checkout)
        self.log.announce(f"running the test command: {command}")
        start = self.log.position
        reply = self.container.run_for(record, beside, "test_command", args, mounts)
        if reply.exit.status:
            tail = scan_log(self.log.path, start).tail
            failure = command_failure(reply.exit, self.limits, tail, beside.missing)
            raise WheelFailed(failure, record.artifact)


@dataclass(frozen=True)
class RetestSteps:
    """Takes the place of a build in a job that only tests a wheel again."""

    record: Record

    def start(self) -> Checkpoint:
        return Checkpoint(basis=self.record.untagged_sha256)

    def step(self, state: Checkpoint) -> Checkpoint:
        attempt = Attempt(lock=self.record.lock, record=self.record.before_publishing())
        return state.replace(attempts=(attempt,))


def command_args(
    command: str, source: Source | None, inputs: Inputs
) -> tuple[CommandArgs, dict[str, Path]]:
    """Make a test command's arguments, and the mounts that they refer to."""
    if source is None or SOURCE not in command:
        return CommandArgs(command=command, source=None), {}
    sdist = SdistArgs(zip=source.contents.is_zip, top=source.contents.top)
    mounts = {"/in/sdist": inputs.artifact(source.artifact)}
    return CommandArgs(command=command, source=sdist), mounts


def command_failure(
    ending: Exit, limits: Limits, tail: Sequence[str], missing: Collection[str] = ()
) -> Refusal:
    """Explain a test command that did not pass. `tail` holds its last lines."""
    if limit := limit_refusal(ending, limits, "The test command"):
        return Refusal(Cause.TESTS_FAILED, limit.message, limit.remedy)
    said = f": {tail[-1]}" if tail and not tail[-1].startswith("builder: ") else "."
    remedy = "Its output is at the end of the log."
    if missing:
        remedy += f" It ran without {', '.join(missing)}, of which there is no wheel."
    detail = f"The test command ended with exit status {ending.status}{said}"
    return Refusal(Cause.TESTS_FAILED, detail, remedy)
