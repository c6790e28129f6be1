"""Tests what was built and resolved for one target, and puts it in a wheelhouse."""

import logging
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from builder.errors import BuilderError, MachineError, Refusal, UsageError
from builder.model import Cause, Job, Result, Status, Tested, Verdict
from builder.pipeline.plan.source import Source
from builder.pipeline.test.tester import SOURCE
from builder.threads import in_parallel
from builder.upstream import ContentsIndex, File, PackageIndex
from builder.wheelhouse import folder
from builder.wheelhouse.folder import HouseWheel, Wheelhouse, meets_requirements
from builder.wheelhouse.install_test import InstallTest, SmokeTest
from builder.wheelhouse.target_build import TargetBuild
from builder.wheels.libraries import system_packages

log = logging.getLogger("builder")


@dataclass(frozen=True)
class Filled:
    results: list[Result]  # upstream's wheels now have their paths and hashes
    problem: BuilderError | None = None
    commands: Sequence[str] = ()  # that install it, from inside the folder


@dataclass(frozen=True)
class Downloader:
    index: PackageIndex
    contents_index: ContentsIndex
    installed: Collection[str]  # the Debian packages that need not be listed

    def wheels_of(self, build: TargetBuild) -> list[HouseWheel]:
        """List our wheels, and download upstream's."""
        theirs = [one.file for one in build.dependencies if not one.file.is_sdist]
        return in_parallel(self._download, theirs) + [
            HouseWheel(
                one.name, one.version, one.wheel.name, one.sha256, one.wheel, one.apt_runtime
            )
            for one in build.results()
            if one.version and one.wheel and one.sha256
        ]

    def _download(self, file: File) -> HouseWheel:
        path = self.index.download(file)
        linked = system_packages(path, file.filename, self.contents_index)
        apt = [one for one in linked if one not in self.installed]
        return HouseWheel(file.name, str(file.version), file.filename, path.name, path, apt)


def fill_wheelhouse(
    house: Wheelhouse,
    build: TargetBuild,
    downloader: Downloader,
    test: InstallTest,
    source_of: Callable[[Job], Source],
) -> Filled:
    """Write the wheelhouse, unless that would make it worse: the folder then stays as it was."""
    results = build.results()
    missing = sorted({result.name for result in results if not result.succeeded})
    is_outage = any(result.status == Status.ERROR for result in results)
    if is_outage or not house.pinned.isdisjoint(missing):
        lack = f"{house.path} was left as it was, since {', '.join(missing)} could not be had."
        return Filled(results, BuilderError(lack))
    wheels = downloader.wheels_of(build)
    if problem := _unfit(house, wheels, missing):
        return Filled(results, problem)
    if missing:
        house.write(wheels, missing)
        problem = BuilderError(f"{house.path} is incomplete: it lacks {', '.join(missing)}.")
        return Filled(_placed(results, wheels, house), problem)

    target, command = test.target, build.wanted.tests.command
    # Otherwise pip is left to judge whether the requirements of the wheels are there.
    is_settled = bool(build.wanted.locked) and not meets_requirements(wheels, [target])
    whole = build.wanted.with_deps and not is_settled
    passed, verdict = None, Verdict(status=Status.BUILT)
    try:
        smoke = _smoke_test(build, wheels, command, downloader, source_of) if command else None
        passed = test.run(wheels, house.tested, smoke, whole)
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
    commands = (
        [f"xargs -r sudo apt-get install -y < {folder.APT_LIST}"]
        if folder.apt_packages(wheels)
        else []
    )
    commands.append(folder.install_command(no_deps=no_deps))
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


def _smoke_test(
    build: TargetBuild,
    wheels: Sequence[HouseWheel],
    command: str,
    downloader: Downloader,
    source_of: Callable[[Job], Source],
) -> SmokeTest:
    """Get what the command needs beside the wheelhouse: its requirements, and the source."""
    tools = build.test_requirements({wheel.name: wheel.version for wheel in wheels})
    for result in tools.results():
        if not result.succeeded:
            detail = f"The test requirement {result.name} cannot be had. {result.detail}"
            raise Refusal(Cause.TESTS_FAILED, detail, result.remedy or "")
    shipped = {wheel.name for wheel in wheels}
    extra = [wheel for wheel in downloader.wheels_of(tools) if wheel.name not in shipped]
    return SmokeTest(command, extra, source_of(build.jobs[0]) if SOURCE in command else None)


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
