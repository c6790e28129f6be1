"""All that one `builder build` asks for on one target: specs, files and their dependencies."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from packaging.requirements import Requirement

from builder.errors import Refusal
from builder.jobs.request import BuildRequest
from builder.model.base import Release
from builder.model.causes import Cause, Status
from builder.model.job import Job, Verdict
from builder.model.result import Result
from builder.pipeline.context import BuildContext
from builder.pipeline.runtime import Action, Resolution, RuntimeDependency, RuntimeResolver
from builder.pipeline.source import job_for
from builder.resolve.metadata import Metadata
from builder.resolve.provider import Dependency, Unresolvable
from builder.resolve.requirements import Line, Requirements
from builder.store.built import BuiltSoFar
from builder.store.store import Store
from builder.upstream.pages import File

COMMAND_LINE = "the command line"


@dataclass(frozen=True)
class Wanted:
    """What the user asked for."""

    named: Sequence[Requirement]  # always built, even where upstream has a wheel
    listed: Requirements
    with_deps: bool


class TargetBuild:
    def __init__(
        self,
        context: BuildContext,
        store: Store,
        request: BuildRequest,
        wanted: Wanted,
        target: str,
    ) -> None:
        """Chooses the releases that the named specs mean."""
        self._context, self._request = context, request
        self._built = BuiltSoFar(store, since=time.time(), attended=True)
        self.wanted, self.target = wanted, target
        self.jobs: list[Job] = []  # for the named specs
        self.unbuildable: list[Result] = []  # for those of them that name no release
        self.resolution = Resolution()
        for spec in wanted.named:
            if spec.marker is None or context.targets.get(target).applies(spec.marker):
                self._choose(spec)

    def _choose(self, spec: Requirement) -> None:
        limited = Requirement(str(spec))
        for constraint in self._applying(self.wanted.listed.constraints):
            if constraint.name == spec.name:
                limited.specifier &= constraint.specifier
        job = self._request.job_for_spec(limited, self.target)
        if isinstance(job, Result):
            self.unbuildable.append(job)
        elif job not in self.jobs:
            self.jobs.append(job)

    def _applying(self, lines: Sequence[Line]) -> list[Dependency]:
        return [
            line.as_dependency()
            for line in lines
            if line.applies_to(self._context.targets.get(self.target))
        ]

    def resolve(
        self, ask_sandbox: Callable[[File], Metadata | None] = lambda file: None
    ) -> list[Job]:
        """Resolve from what is known so far, and return the jobs that have no result yet."""
        context, wanted = self._context, self.wanted
        lines = list(wanted.listed.lines)
        if wanted.with_deps:
            lines += [Line(self._pinned(job), COMMAND_LINE) for job in self.jobs]
        if not lines:
            return []
        resolver = RuntimeResolver(
            context.index,
            context.cache,
            self._built,
            context.targets.get(self.target),
            with_deps=wanted.with_deps,
            ask_sandbox=ask_sandbox,
        )
        constraints = self._applying(wanted.listed.constraints)
        self.resolution = resolver.resolve(self._applying(lines), constraints)
        jobs = (
            job_for(one.file, self.target)
            for one in self.resolution.dependencies
            if one.action in (Action.BUILD, Action.REUSE)
        )
        return [job for job in jobs if job.release not in self._request.results]

    def _pinned(self, job: Job) -> Requirement:
        """The release of a named job, with the extras that were asked of it."""
        specs = (spec for spec in self.wanted.named if spec.name == job.name)
        extras = sorted({extra for spec in specs for extra in spec.extras})
        return Requirement(f"{job.name}[{','.join(extras)}]=={job.version}")

    @property
    def dependencies(self) -> list[RuntimeDependency]:
        """What was resolved, apart from the named releases."""
        named = {job.name for job in self.jobs}
        return [one for one in self.resolution.dependencies if one.file.name not in named]

    def results(self) -> list[Result]:
        """List the results in the order asked. Upstream's wheels are `skipped`."""
        results = [*self.unbuildable, *(self._request.results[job.release] for job in self.jobs)]
        results += map(self._result_of, self.dependencies)
        for problem in self.resolution.problems:
            first = problem.needs[0]
            result = Result.without_build(first.name, None, self.target, _verdict(problem))
            results.append(result.replace(needed_by=first.chain))
        return results

    def _result_of(self, dependency: RuntimeDependency) -> Result:
        file, version = dependency.file, str(dependency.file.version)
        result = self._request.results.get(Release(self.target, file.name, version))
        if result is None or not file.is_sdist:
            detail = f"Upstream's {file.filename} suits {self.target}."
            skipped = Verdict(status=Status.SKIPPED, cause=Cause.UPSTREAM_WHEEL, detail=detail)
            verdict = dependency.verdict or skipped
            result = Result.without_build(file.name, version, self.target, verdict)
        return result.replace(needed_by=dependency.chain)


def _verdict(problem: Unresolvable) -> Verdict:
    cause = Cause.CONFLICT if len(problem.needs) > 1 else Cause.UNRESOLVABLE
    remedy = "Loosen or remove that requirement, or supply it as a private sdist."
    return Verdict.of(Refusal(cause, f"Cannot resolve: {problem.reason}.", remedy))


def build_all(request: BuildRequest, builds: Sequence[TargetBuild]) -> None:
    """Build in rounds, since each round can reveal more requirements."""
    jobs = [job for build in builds for job in (*build.jobs, *build.resolve())]
    while jobs:
        request.build(jobs)
        if all(request.results[job.release].reused for job in jobs):
            return  # nothing was learnt
        jobs = [job for build in builds for job in build.resolve()]
