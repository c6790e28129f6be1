"""Builds that someone is waiting for. They share the queue with a daemon, if one runs."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from builder.errors import MachineError, Refusal
from builder.model import Job, Verdict
from builder.pipeline.plan import job_for
from builder.resolve import releases, sdist
from builder.schedule.coordinator import Coordinator
from builder.schedule.local import LocalExecutor
from builder.store import reports
from builder.store.queue import REQUESTED, Key, key_of
from builder.store.rows import Wheel
from builder.upstream.pages import File

Result = dict[str, Any]


@dataclass(frozen=True)
class Unbuildable:
    """A spec that names no release, and so never becomes a job."""

    name: str
    version: str | None
    target: str
    verdict: Verdict

    def result(self) -> Result:
        verdict = self.verdict
        return {
            "name": self.name,
            "version": self.version,
            "target": self.target,
            **verdict.model_dump(include={"status", "cause", "detail"}),
            **dict.fromkeys(("wheel", "sha256", "log", "record")),
            "apt_build": [],
            "apt_runtime": [],
            "remedy": verdict.remedy,
            "warnings": [],
        }


def pinned(specifier: SpecifierSet) -> str | None:
    versions = [one.version for one in specifier if one.operator == "==" and "*" not in one.version]
    fits = versions and specifier.contains(versions[0], prereleases=True)
    return str(Version(versions[0])) if fits else None


class Request:
    def __init__(self, coordinator: Coordinator, *, force: bool = False) -> None:
        self.coordinator, self.force = coordinator, force
        self.store, self.workshop = coordinator.store, coordinator.workshop
        self.executor = LocalExecutor(coordinator)
        self.results: dict[Key, Result] = {}
        self._start: int = self.store.db.value("SELECT coalesce(max(id), 0) FROM builds")

    def add_local(self, path: Path) -> File:
        upstream = self.workshop.upstream
        file = sdist.local_file(path, upstream.cache, self.workshop.settings.limits.disk)
        upstream.local.setdefault(file.name, []).append(file)
        return file

    def job_for_spec(self, spec: Requirement, target: str) -> Job | Unbuildable:
        name, version = spec.name, pinned(spec.specifier)
        private = self.coordinator.private.memory.private_files(name)
        if version and not (self.force or private or name in self.workshop.upstream.local):
            wheel = self.store.wheel_for((target, name, version))
            if wheel and wheel.path.exists():  # no need to ask upstream, or for it to be up
                return Job(name=name, version=wheel.version, target=target)
        try:
            project = self.workshop.upstream.project(name)
            chosen = releases.choose(project, spec.specifier, self.workshop.target(target))
        except (Refusal, MachineError) as error:
            return Unbuildable(name, version, target, Verdict.of(error))
        listed = project.release(chosen)
        return job_for(releases.best_sdist(listed) or listed[0], target)

    def reusable(self, job: Job) -> Wheel | None:
        if self.force and key_of(job) not in self.results:
            return None
        wheel = self.store.wheel_for(key_of(job), job.sdist_sha256)
        return wheel if wheel and wheel.path.exists() else None

    def build(self, jobs: Sequence[Job]) -> None:
        """Return when each job has a result. Those built on the way get one too."""
        wanted: dict[Key, Job] = {}
        for job in jobs:
            if wheel := self.reusable(job):
                result = reports.result(self.store, self.store.build_of(wheel), wheel)
                if wheel.yanked is not None:
                    result["warnings"].append("It is yanked; `builder unyank` offers it again.")
                self.results.setdefault(key_of(job), result | {"reused": True})
            else:
                wanted[key_of(job)] = job.replace(accel=self.workshop.settings.accel)
        if not wanted:
            return
        self.store.keep(self._local_sdists(wanted.values()))
        try:
            self._wait(wanted)
        except BaseException:
            self.executor.stop()
            raise
        finally:
            self.coordinator.queue.withdraw(self.workshop.owner.id)
            self.coordinator.site.refresh()
            self.coordinator.site.refresh_overview()

    def _local_sdists(self, jobs: Iterable[Job]) -> list[Any]:
        """A daemon or a worker that takes one of these jobs has no other way to the file."""
        cache = self.workshop.cache
        digests = [job.sdist.sha256 for job in jobs if job.sdist]
        return [(digest, lambda digest=digest: cache.path(digest)) for digest in digests]

    def _wait(self, wanted: dict[Key, Job]) -> None:
        coordinator, queue, owner = self.coordinator, self.coordinator.queue, self.workshop.owner
        order = list(wanted)
        on_the_way: dict[Key, None] = {}
        targets = {job.target for job in wanted.values()}
        while wanted or self.executor.active:
            coordinator.wake.clear()
            ids: set[int] = set()
            with self.store.db.transaction():
                for key, job in list(wanted.items()):
                    row = queue.row(key)
                    if self._collect(key, job):
                        del wanted[key]
                    elif row is None or not row["requester"]:
                        # Again, if another command that wanted it too was interrupted.
                        job_id = queue.add(job, REQUESTED, uploaded=0, requester=owner.id)
                        ids.update(queue.below(job_id))
                    else:
                        ids.update(queue.below(row["id"]))
                on_the_way |= dict.fromkeys(queue.keys(ids))
                queue.hurry(ids, owner.id)
            if self.executor.fault:
                raise self.executor.fault
            queue.recover(owner.alive)
            self.executor.fill(targets, ids)
            if wanted or self.executor.active:
                coordinator.wake.wait(0.3)
        for key in on_the_way:
            if key not in order:
                self._collect(key, None)

    def _collect(self, key: Key, job: Job | None) -> bool:
        build = self.store.latest(key)
        if build is None or build.id <= self._start or build.status == "skipped":
            return False
        if build.cause == "interrupted" or (
            job and job.sdist and build.details().job.sdist != job.sdist
        ):
            return False
        self.results[key] = reports.result(self.store, build)
        return True
