"""Fills a flat folder with the wheels to upload: manylinux or pure, and with no build tag."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from packaging.utils import InvalidWheelFilename, parse_wheel_filename
from packaging.version import Version

from builder import files
from builder.errors import DamagedData, Refusal
from builder.jobs.request import BuildRequest
from builder.jobs.target_build import TargetBuild, build_all
from builder.model import Cause, Job, Record, Result, Retest, Target, Verdict
from builder.pipeline.job import run_job
from builder.resolve.built_wheels import Built
from builder.sandbox import Targets
from builder.store import Store
from builder.store.built_so_far import untagged_file


@dataclass(frozen=True)
class _Wheel:
    result: Result
    record: Record
    path: Path  # without its build tag


@dataclass
class Dist:
    results: list[Result] = field(default_factory=list)
    paths: list[Path] = field(default_factory=list)  # of the wheels in the folder


@dataclass(frozen=True)
class DistMaker:
    request: BuildRequest
    targets: Targets
    store: Store
    built: Built

    def make(self, folder: Path, builds: Sequence[TargetBuild]) -> Dist:
        """Build for the oldest system first. A wheel that fits a later one is only tested there."""
        dist, wheels, unfit = Dist(), list[_Wheel](), set[str]()
        for build in sorted(builds, key=lambda one: _age(self.targets.get(one.target))):
            target = self.targets.get(build.target)
            named = {job.name for job in build.jobs}
            jobs = {job.name: job for job in build.all_jobs() if job.name in named}
            fitting = {one.record.name: one for one in wheels if _fits(one, jobs, target)}
            build.jobs = [job for job in build.jobs if job.name not in fitting]
            build_all(self.request, [build])
            own = named - fitting.keys()
            self.request.make_self_contained([job for job in build.all_jobs() if job.name in own])
            for result in build.results():
                if result.name in own and result.succeeded:
                    dist.results.append(self._take(result, wheels))
                elif not (result.name in fitting and result.succeeded):
                    dist.results.append(result)
            for name, wheel in fitting.items():
                dist.results.append(self._test(wheel, jobs[name], target))
                if not dist.results[-1].succeeded:
                    unfit.add(wheel.record.untagged_sha256)
        for wheel in (one for one in wheels if one.record.untagged_sha256 not in unfit):
            dist.paths.append(folder.absolute() / wheel.record.untagged_filename)
            with files.replacing(dist.paths[-1]) as copy:
                copy.writelines(files.chunks(wheel.path))
            for old in {*_superseded(folder.absolute(), wheel.record)} - {*dist.paths}:
                old.unlink()
        return dist

    def _take(self, result: Result, wheels: list[_Wheel]) -> Result:
        """Add a result's wheel to `wheels`, or turn the result into the reason why not."""
        stored = self.store.wheels.of_project(result.name, result.target)
        wheel = next(one for one in stored if one.path == result.wheel)
        record, path = self.store.records.read(wheel), untagged_file(self.store, wheel)
        if path is None:
            raise DamagedData(wheel.path, "has the wrong hash")
        if record.failed_test:
            remedy = "Pass a test command with it, such as --test-command true."
            refusal = Refusal(Cause.TESTS_FAILED, str(record.failed_test), remedy)
        elif "-linux_" in record.untagged_filename:
            detail = (
                f"{record.filename} is for one platform, but has no code for manylinux to cover."
            )
            refusal = Refusal(Cause.WRONG_WHEEL, detail, "Have its backend tag it as pure.")
        else:
            wheels.append(_Wheel(result, record, path))
            return result
        return Result.without_build(result.name, result.version, result.target, Verdict.of(refusal))

    def _test(self, wheel: _Wheel, job: Job, target: Target) -> Result:
        """Test a wheel on another target than its own. Nothing is stored but the log."""
        coordinator, lock = self.request.coordinator, wheel.record.lock
        self.request.cache.add(wheel.path)
        record = wheel.record.replace(
            target=target.name, lock=lock.replace(target=target, wheels=()), test_run=None
        )
        job = job.replace(work=Retest(record=record))
        log = self.store.root / "logs" / job.target / job.name / f"{job.version}-test.log"
        files.remove(log)
        with coordinator.workspace(job, log) as space:
            outcome = self.request.meeting_needs(
                job, lambda job: run_job(job, coordinator.pipeline, self.built, space)
            )
        if (tested := outcome.record) is None:
            failure = Result.without_build(job.name, job.version, job.target, outcome.verdict)
            return failure.replace(log=log, private=wheel.result.private)
        return wheel.result.replace(
            target=job.target, tested=tested.tested, warnings=tested.warnings, log=log, reused=True
        )


def _age(target: Target) -> tuple[Version, Version]:
    return Version(target.python_short), Version(target.glibc)


def _fits(wheel: _Wheel, jobs: dict[str, Job], target: Target) -> bool:
    job, record = jobs.get(wheel.record.name), wheel.record
    tags = parse_wheel_filename(record.untagged_filename)[3]
    return job is not None and job.version == record.version and target.installs(tags)


def _superseded(folder: Path, new: Record) -> Iterator[Path]:
    """List the wheels that an earlier run may have left in place of a new one."""
    target = new.lock.target
    abis = {(tag.interpreter, tag.abi) for tag in parse_wheel_filename(new.untagged_filename)[3]}
    abis |= {(f"cp{target.python_digits}", abi) for abi in (target.abi, "abi3")}
    for path in folder.glob(f"*manylinux*_{target.architecture.machine}.whl"):
        with contextlib.suppress(InvalidWheelFilename):
            name, version, _, tags = parse_wheel_filename(path.name)
            is_replaced = all((tag.interpreter, tag.abi) in abis for tag in tags)
            if is_replaced and (name, version) == (new.name, Version(new.version)):
                yield path
