"""Fills a wheelhouse with what was built and resolved for one target, and tests it."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from builder.errors import BuilderError, MachineError, Refusal, UsageError
from builder.model.causes import Status
from builder.model.result import Result
from builder.pipeline.context import BuildContext
from builder.threads import in_parallel
from builder.upstream.index import PackageIndex
from builder.upstream.pages import File
from builder.wheelhouse.folder import HouseWheel, Wheelhouse
from builder.wheelhouse.install_test import test_install
from builder.wheelhouse.target_build import TargetBuild
from builder.wheels.libraries import system_packages


@dataclass(frozen=True)
class Filled:
    results: list[Result]  # upstream's wheels now have their paths and hashes
    problem: BuilderError | None = None


def fill_wheelhouse(
    context: BuildContext, house: Wheelhouse, build: TargetBuild, progress: Callable[[str], None]
) -> Filled:
    results = build.results()
    listed = [one.file for one in build.dependencies if not one.file.is_sdist]
    downloaded = in_parallel(lambda file: _download(context.index, file), listed)
    wheels = [*downloaded, *_ours(results)]
    name, count = max(Counter(w.name for w in wheels).items(), key=lambda p: p[1], default=("", 0))
    if count > 1:
        problem = UsageError(f"{name} is named twice, and a wheelhouse installs one version.")
        return Filled(results, problem)
    missing = sorted({result.name for result in results if not result.succeeded})
    house.write(wheels, missing)
    by_name = {wheel.name: wheel for wheel in downloaded}
    results = [_placed(result, by_name.get(result.name), house) for result in results]
    if missing:
        problem_text = f"{house.path} is incomplete: it lacks {', '.join(missing)}."
        return Filled(results, BuilderError(problem_text))
    try:
        target = context.targets.get(build.target)
        test_install(context, target, house, wheels, progress, whole=build.wanted.with_deps)
    except (Refusal, MachineError) as error:
        return Filled(results, error)
    return Filled(results)


def _download(index: PackageIndex, file: File) -> HouseWheel:
    path = index.download(file)
    apt = system_packages(path, file.filename)
    return HouseWheel(file.name, str(file.version), file.filename, path.name, path, apt)


def _ours(results: Iterable[Result]) -> list[HouseWheel]:
    return [
        HouseWheel(one.name, one.version, one.wheel.name, one.sha256, one.wheel, one.apt_runtime)
        for one in results
        if one.version and one.wheel and one.sha256
    ]


def _placed(result: Result, wheel: HouseWheel | None, house: Wheelhouse) -> Result:
    if wheel is None or result.status != Status.SKIPPED:
        return result
    path = house.path / wheel.filename
    return result.replace(wheel=path, sha256=wheel.sha256, apt_runtime=tuple(wheel.apt))
