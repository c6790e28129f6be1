"""Tests a wheel in a clean container of its target, with its requirements installed."""

import dataclasses
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from packaging.utils import canonicalize_name

from builder.diagnose.opened import packages_to_try
from builder.diagnose.scan import scan_log
from builder.errors import Refusal, UpstreamError
from builder.model.base import now
from builder.model.causes import Cause, Tested
from builder.model.job import Checkpoint, Needs, WheelTests
from builder.model.record import ImportResult, Record, WheelTestRun, all_imported
from builder.pipeline.built import Built, BuiltWheel
from builder.pipeline.companions import CompanionFinder, Companions, wheel_artifact
from builder.pipeline.optional import with_build_requirements
from builder.pipeline.plan import dependencies_of
from builder.pipeline.session import Session
from builder.pipeline.source import Source, job_for
from builder.pipeline.verdicts import (
    SOURCE,
    WheelFailed,
    command_failure,
    import_results,
    refuse_broken,
)
from builder.sandbox.environments import Interpreter, site_packages
from builder.sandbox.plans import CommandPlan, ImportPlan, Plan, SourcePlan
from builder.sandbox.scripts import Reply
from builder.text import one_line, redact
from builder.wheels.audit import read_members
from builder.wheels.modules import to_load

MAX_NEEDS = 500
MAX_OPENED = 4  # a module names only the first library that it misses
# A later test of the same wheel replaces the warnings that have these words.
_IN_THE_TEST = " in the test: "
_TKINTER, _NO_TKINTER = "python3-tk", re.compile("No module named '_?tkinter'")


class WheelTester:
    """Runs the tests of one job, on wheels that are in the cache."""

    def __init__(self, session: Session, source: Source, tests: WheelTests, built: Built) -> None:
        self._session, self._source, self._tests = session, source, tests
        self._context, self._log, self._target = session.context, session.log, session.target
        index, cache = self._context.index, self._context.cache
        self._contents = self._context.debian.contents(session.target.suite)
        self._finder = CompanionFinder(index, cache, self._contents, built, session.target, tests)

    def import_test(self, record: Record) -> Record:
        """Import the wheel with the requirements that need no build. Raises Refusal."""
        return self._import(record, self._companions(record))

    def still_needs(self, record: Record, state: Checkpoint) -> Needs | None:
        """Name the requirements to build before the final tests, if those may build any."""
        if not self._tests.may_build:
            return None
        with self._log.phase("resolve"):
            unbuilt = self._finder.unbuilt(record)
        inherited = {"tests": self._tests.for_dependency(), "accel": self._session.accel}
        jobs = [job_for(file, record.target).replace(**inherited) for file in unbuilt]
        jobs = [job for job in jobs if job.release not in state.awaited][:MAX_NEEDS]
        if not jobs:
            return None
        awaited = (*state.awaited, *(job.release for job in jobs))
        return Needs(jobs=tuple(jobs), checkpoint=state.replace(awaited=awaited), for_tests=True)

    def final_tests(self, record: Record) -> Record:
        """Import it again if it now has more requirements, and run the command. Raises Refusal."""
        tests, run = self._tests, record.test_run
        if run and not tests.may_build:
            return record
        companions = self._companions(record)
        if run is None or run.installed != _filenames(companions):
            record = self._import(record, companions)
        passed = {"command": run.command, "requires": run.requires} if run else {}
        if tests.command:
            self._run_command(record, companions, tests.command)
            passed = {"command": tests.command, "requires": tests.requires}
            record = record.replace(failed_test=None)
        run = self._test_run(companions).replace(**passed)
        return record.replace(test_run=run, tested=Tested.TESTS if run.command else record.tested)

    def _companions(self, record: Record) -> Companions:
        try:
            with self._log.phase("resolve"):
                return self._finder.ready(record)
        except UpstreamError as error:
            if self._tests.may_build:
                raise
            # The wheel is made, and nobody has asked for more of a test than can be had.
            path = self._context.cache.path(record.untagged_sha256)
            required = BuiltWheel(record, path).metadata().requires
            names = (one.name for one in required if self._target.applies(one.marker))
            reason = one_line(redact(error.message)).rstrip(".")
            return Companions(missing=dict.fromkeys(map(canonicalize_name, names), reason))

    def _test_run(self, companions: Companions) -> WheelTestRun:
        required = {*(wheel.name for wheel in companions.wheels), *companions.missing}
        return WheelTestRun(
            at=now(),
            with_deps=self._tests.may_build,
            installed=_filenames(companions),
            missing=tuple(companions.missing),
            private=tuple(sorted(required & self._context.index.private_names)),
        )

    def _import(self, record: Record, companions: Companions) -> Record:
        """Import the wheel, adding to `apt_runtime` each library that it then opens by name."""
        record = self._import_once(record, companions)
        record, companions = self._import_with_options(record, companions)
        for _ in range(MAX_OPENED):
            try:
                packages = packages_to_try(record.imports, self._contents) - {*record.apt_runtime}
                if not packages:
                    break
                self._log.announce(f"importing again with {', '.join(sorted(packages))}")
                apt = tuple(sorted({*record.apt_runtime, *packages}))
                again = self._import_once(record.replace(apt_runtime=apt), companions)
            except (Refusal, UpstreamError) as error:  # a guess must not cost the wheel
                self._log.note(f"keeping the first result: {error.message}")
                break
            if again.imports == record.imports:
                break
            record = again
        return self._import_with_tk(record, companions)

    def _import_with_options(
        self, record: Record, companions: Companions
    ) -> tuple[Record, Companions]:
        """Import again with the build requirements that optional modules miss, if any do."""
        try:
            more = with_build_requirements(record, companions, self._session.inputs, self._contents)
            if added := [one.name for one in more.wheels if one not in companions.wheels]:
                self._log.announce(f"importing again with {', '.join(added)}")
                return self._import_once(record, more), more
        except (Refusal, UpstreamError) as error:
            self._log.note(f"keeping the first result: {error.message}")
        return record, companions

    def _import_with_tk(self, record: Record, companions: Companions) -> Record:
        """Import again with tkinter if a module misses that, since Debian ships it apart."""
        wanting = [one.module for one in record.imports if _NO_TKINTER.search(one.detail)]
        if not wanting or not self._target.python.startswith("/usr/bin/"):
            return record
        # A module deep in a package, such as Pillow's, is only for those who use Tk anyway.
        essential = any("." not in module for module in wanting)
        apt = sorted({*record.apt_runtime, _TKINTER}) if essential else record.apt_runtime
        self._log.announce(f"importing again with {_TKINTER}")
        try:
            return self._import_once(
                record.replace(apt_runtime=tuple(apt)),
                dataclasses.replace(companions, apt=(*companions.apt, _TKINTER)),
            )
        except (Refusal, UpstreamError) as error:
            self._log.note(f"keeping the first result: {error.message}")
            return record

    def _import_once(self, record: Record, companions: Companions) -> Record:
        contents = read_members(self._context.cache.path(record.untagged_sha256))
        items = to_load(contents, self._target, record.name)
        results: tuple[ImportResult, ...] = ()
        if items:
            plan = ImportPlan(
                site_packages=f"/env/{site_packages(self._target)}",
                items=items,
                incomplete=bool(companions.missing),
            )
            reply = self._run("import test", "imports", plan, record, companions)
            results = import_results(plan, reply, contents, self._source.contents.paths)
        for one in results:
            self._log.note(f"loading {one.module}: {one.result} {one.detail}")
        try:
            refuse_broken(results)
        except Refusal as refusal:
            raise WheelFailed(refusal, record.untagged_sha256) from None
        others = tuple(warning for warning in record.warnings if _IN_THE_TEST not in warning)
        index = self._context.index
        tested = Tested.IMPORT if all_imported(results) else Tested.PARTIAL
        return record.replace(
            imports=results,
            tested=Tested.FAILED if record.failed_test else tested,
            test_run=self._test_run(companions),
            warnings=(*others, *_warnings(results, companions)),
            private_causes=tuple(sorted({*record.private_causes, *index.private_causes})),
        )

    def _run_command(self, record: Record, companions: Companions, command: str) -> None:
        for wanted in dependencies_of(self._tests.requires, self._target):
            if reason := companions.missing.get(wanted.name):
                detail = f"The test requirement {wanted} cannot be had: {reason}."
                remedy = f"Check its name, or see `builder explain {wanted.name}`."
                raise Refusal(Cause.TESTS_FAILED, detail, remedy, subject=wanted.name)
        source, mounts = None, {}
        if SOURCE in command:
            source = SourcePlan(zip=self._source.contents.is_zip, top=self._source.contents.top)
            mounts["/in/sdist"] = self._session.inputs.artifact(self._source.artifact)
        self._log.announce(f"running the test command: {command}")
        start, plan = self._log.position, CommandPlan(command=command, source=source)
        reply = self._run("test command", "command", plan, record, companions, mounts)
        if reply.exit.status:
            tail = scan_log(self._log.path, start).tail
            failure = command_failure(reply.exit, self._session.limits, tail, companions.missing)
            raise WheelFailed(failure, record.untagged_sha256)

    def _run(
        self,
        phase: str,
        script: str,
        plan: Plan,
        record: Record,
        companions: Companions,
        mounts: Mapping[str, Path] | None = None,
    ) -> Reply:
        """Run a script where only Python, the wheels and their Debian packages are installed."""
        session, context, target = self._session, self._context, self._target
        (runtime,) = context.targets.layers(target)  # today's, which a board will have too
        implied = target.implied_packages if record.lock.bundling else ()
        wanted = {*record.apt_runtime, *companions.apt, *implied}
        apt = sorted(wanted - {deb.name for deb in runtime})
        image = session.image(context.targets.layers(target, apt) if apt else [runtime])
        python = Interpreter(target, session.image([runtime]))
        self._log.note(f"testing with {', '.join(_filenames(companions)) or 'no other wheel'}")
        with (
            self._log.phase(phase),
            context.environments.for_tests(
                python, wheel_artifact(record), companions.wheels
            ) as env,
        ):
            return context.scripts.run(
                script,
                target,
                image,
                plan,
                log=self._log.sink(session.limits.log),
                limits=session.limits,
                mounts={"/env": env, **(mounts or {})},
                environment={"PATH": "/env/bin:/usr/local/bin:/usr/bin:/bin"},
            )


def _filenames(companions: Companions) -> tuple[str, ...]:
    return tuple(wheel.filename for wheel in companions.wheels)


def _warnings(results: Sequence[ImportResult], companions: Companions) -> list[str]:
    """Say what could not be imported, and why."""
    if not results:
        return [f"Nothing was imported{_IN_THE_TEST}the wheel has no module to import."]
    noted = [one for one in results if one.result == "noted"]
    warnings = [f"{one.module} did not import{_IN_THE_TEST}{one.detail}" for one in noted[:5]]
    if noted and companions.missing:
        names = ", ".join(companions.missing)
        reasons = "; ".join(dict.fromkeys(companions.missing.values()))
        warnings.append(one_line(f"It had to do without {names}{_IN_THE_TEST}{reasons}."))
    return warnings
