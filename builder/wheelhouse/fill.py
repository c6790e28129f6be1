"""Tests what was built and resolved for one target, and puts it in a wheelhouse."""

import logging
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from builder.errors import BuilderError, MachineError, Refusal, UsageError
from builder.model.causes import Cause, Status, Tested
from builder.model.job import Verdict
from builder.model.result import Result
from builder.pipeline.context import BuildContext
from builder.pipeline.inputs import Inputs
from builder.pipeline.source import find_source
from builder.pipeline.verdicts import SOURCE
from builder.threads import in_parallel
from builder.upstream.pages import File
from builder.wheelhouse.folder import (
    APT_LIST,
    HouseWheel,
    Wheelhouse,
    apt_packages,
    install_command,
    meets_requirements,
)
from builder.wheelhouse.install_test import InstallTest, SmokeTest
from builder.wheelhouse.target_build import TargetBuild
from builder.wheels.libraries import system_packages

log = logging.getLogger("builder")


@dataclass(frozen=True)
class Filled:
    results: list[Result]  # upstream's wheels now have their paths and hashes
    problem: BuilderError | None = None
    commands: Sequence[str] = ()  # that install it, from inside the folder


def fill_wheelhouse(
    context: BuildContext, house: Wheelhouse, build: TargetBuild, progress: Callable[[str], None]
) -> Filled:
    """Write the wheelhouse, unless that would make it worse: the folder then stays as it was."""
    results = build.results()
    missing = sorted({result.name for result in results if not result.succeeded})
    is_outage = any(result.status == Status.ERROR for result in results)
    if is_outage or not house.pinned.isdisjoint(missing):
        lack = f"{house.path} was left as it was, since {', '.join(missing)} could not be had."
        return Filled(results, BuilderError(lack))
    wheels = _wheels_of(context, build)
    if problem := _unfit(house, wheels, missing):
        return Filled(results, problem)
    if missing:
        house.write(wheels, missing)
        problem = BuilderError(f"{house.path} is incomplete: it lacks {', '.join(missing)}.")
        return Filled(_placed(results, wheels, house), problem)

    target, command = context.targets.get(build.target), build.wanted.tests.command
    # Otherwise pip is left to judge whether the requirements of the wheels are there.
    is_settled = bool(build.wanted.locked) and not meets_requirements(wheels, [target])
    whole = build.wanted.with_deps and not is_settled
    test = InstallTest(context, target, progress, whole=whole)
    passed, verdict = None, Verdict(status=Status.BUILT)
    try:
        smoke = _smoke_test(context, build, wheels, command) if command else None
        passed = test.run(wheels, house.tested, smoke)
    except (Refusal, MachineError) as error:
        problem, verdict = error, Verdict.of(error)
    own = [_own_result(house, build.target, verdict, test.log_path)] if command else []
    if command and problem:
        left = BuilderError(f"{house.path} was left as it was, since its test did not pass.")
        return Filled([*results, *own], left)

    unmet = build.resolution.unmet_elsewhere
    no_deps = bool(unmet) or not meets_requirements(wheels, [target, *target.on_other_kernels])
    house.write(wheels, missing, no_deps=no_deps, tested=passed)
    if unmet:
        log.warning("warning: under a 64-bit kernel it installs only with --no-deps: %s", unmet)
    commands = [f"xargs -r sudo apt-get install -y < {APT_LIST}"] if apt_packages(wheels) else []
    commands.append(install_command(no_deps=no_deps))
    return Filled([*_placed(results, wheels, house), *own], problem, commands)


def _unfit(
    house: Wheelhouse, wheels: Sequence[HouseWheel], missing: Sequence[str]
) -> BuilderError | None:
    for name, count in Counter(wheel.name for wheel in wheels).items():
        if count > 1:
            return UsageError(f"{name} is named twice, and a wheelhouse installs one version.")
    if house.has_wheels and not (wheels or missing):
        return UsageError(
            f"No requirement is listed for this target, so {house.path} would lose all its wheels.",
            "Check the requirements file. To empty the wheelhouse, delete the folder.",
        )
    return None


def _wheels_of(context: BuildContext, build: TargetBuild) -> list[HouseWheel]:
    """List our wheels, and download upstream's."""
    target = context.targets.get(build.target)
    contents = context.debian.contents(target.suite)
    there = context.targets.installed(target) if context.settings.self_contained else ()

    def download(file: File) -> HouseWheel:
        path = context.index.download(file)
        apt = [one for one in system_packages(path, file.filename, contents) if one not in there]
        return HouseWheel(file.name, str(file.version), file.filename, path.name, path, apt)

    theirs = in_parallel(
        download, [one.file for one in build.dependencies if not one.file.is_sdist]
    )
    return theirs + [
        HouseWheel(one.name, one.version, one.wheel.name, one.sha256, one.wheel, one.apt_runtime)
        for one in build.results()
        if one.version and one.wheel and one.sha256
    ]


def _smoke_test(
    context: BuildContext, build: TargetBuild, wheels: Sequence[HouseWheel], command: str
) -> SmokeTest:
    """Get what the command needs beside the wheelhouse: its requirements, and the source."""
    tools = build.test_requirements({wheel.name: wheel.version for wheel in wheels})
    for result in tools.results():
        if not result.succeeded:
            detail = f"The test requirement {result.name} cannot be had. {result.detail}"
            raise Refusal(Cause.TESTS_FAILED, detail, result.remedy or "")
    shipped = {wheel.name for wheel in wheels}
    extra = [wheel for wheel in _wheels_of(context, tools) if wheel.name not in shipped]
    source = None
    if SOURCE in command:
        job, target = build.jobs[0], context.targets.get(build.target)
        inputs, limit = Inputs(context, target), context.settings.limits.disk
        source = find_source(job, target, context.index, inputs, limit)
    return SmokeTest(command, extra, source)


def _own_result(house: Wheelhouse, target: str, verdict: Verdict, log_path: Path) -> Result:
    """Say how the test command went. That is the whole wheelhouse's result, and no one wheel's."""
    return Result.without_build("wheelhouse", None, target, verdict).replace(
        wheelhouse=house.path,
        tested=None if verdict.cause else Tested.TESTS,
        log=log_path if log_path.exists() else None,
    )


def _placed(
    results: Sequence[Result], wheels: Sequence[HouseWheel], house: Wheelhouse
) -> list[Result]:
    """Say where upstream's wheels now are."""
    by_name, placed = {wheel.name: wheel for wheel in wheels}, []
    for result in results:
        if result.status == Status.SKIPPED and (wheel := by_name.get(result.name)):
            path, apt = house.path / wheel.filename, tuple(wheel.apt)
            result = result.replace(wheel=path, sha256=wheel.sha256, apt_runtime=apt)
        placed.append(result)
    return placed
