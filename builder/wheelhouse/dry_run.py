"""Says what `builder build` would do, without building a wheel."""

import time
from collections.abc import Sequence

from builder.errors import Refusal
from builder.jobs.request import BuildRequest
from builder.jobs.services import Services
from builder.keys import key_of
from builder.model.base import Model
from builder.model.causes import Status
from builder.model.job import Job, Outcome
from builder.pipeline.built import Built
from builder.pipeline.context import BuildContext
from builder.pipeline.inputs import Inputs
from builder.pipeline.job import Workspace, run_job
from builder.pipeline.runtime import Action
from builder.pipeline.source import find_source
from builder.resolve import metadata
from builder.resolve.metadata import Metadata
from builder.store.built import BuiltSoFar
from builder.upstream.pages import File
from builder.wheelhouse.target_build import TargetBuild


class PlannedStep(Model):
    action: Action
    name: str
    version: str | None
    target: str
    needed_by: tuple[str, ...] = ()
    detail: str | None = None


def plan_steps(services: Services, request: BuildRequest, build: TargetBuild) -> list[PlannedStep]:
    wanted = build.wanted
    context = build.context
    built = BuiltSoFar(services.store, since=time.time(), attended=True)
    build.resolve(lambda file: _sandbox_metadata(services, built, file, build.job_for(file)))
    steps = []

    def add(
        action: Action, name: str, version: object, detail: str | None, chain: Sequence[str] = ()
    ) -> None:
        # Without file names and line numbers, the plan is the same however a file is laid out.
        if detail:
            for line in (*wanted.listed.lines, *wanted.listed.constraints):
                detail = detail.replace(f" ({line.origin})", "")
        step = PlannedStep(
            action=action,
            name=name,
            version=str(version) if version else None,
            target=build.target,
            needed_by=tuple(link.partition(" (")[0] for link in chain),
            detail=detail,
        )
        steps.append(step)

    for result in build.unbuildable:
        add(Action.IMPOSSIBLE, result.name, result.version, result.detail)
    for job in build.jobs:
        if request.reusable(job):
            add(Action.REUSE, job.name, job.version, None)
        else:
            obstacle = _obstacle(context, job)
            add(Action.IMPOSSIBLE if obstacle else Action.BUILD, job.name, job.version, obstacle)
    for one in build.dependencies:
        action = one.action
        if action == Action.REUSE and not request.reusable(build.job_for(one.file)):
            action = Action.BUILD
        unknown = wanted.with_deps and not one.known
        detail = "Its own requirements will be known once it is built." if unknown else None
        add(action, one.file.name, one.file.version, detail, one.chain)
    for problem in build.resolution.problems:
        add(Action.IMPOSSIBLE, problem.needs[0].name, None, problem.reason, problem.needs[0].chain)
    return steps


def _obstacle(context: BuildContext, job: Job) -> str | None:
    """Say why a job cannot be built, if its sdist alone shows that."""
    target = context.targets.get(job.target)
    try:
        find_source(
            job, target, context.index, Inputs(context, target), context.settings.limits.disk
        )
    except Refusal as refusal:
        return refusal.message
    return None


def _sandbox_metadata(services: Services, built: Built, file: File, job: Job) -> Metadata | None:
    """Ask an sdist's backend for its metadata. None if even that needs a build first."""
    context = services.context
    recipe, _ = context.recipes.for_job(job)
    key = key_of(file.hashes, context.targets.get(job.target).key, recipe.key)
    data = context.cache.recall(key) if file.hashes else None
    if data is None:
        with services.coordinator.reporting(job) as progress, context.process.scratch() as scratch:
            workspace = Workspace(
                scratch / "log", scratch / "METADATA", progress, product="metadata"
            )
            result = run_job(job, context, built, workspace)
            if not isinstance(result, Outcome) or result.verdict.status != Status.BUILT:
                return None
            with workspace.output.open("rb") as stream:
                data = stream.read(metadata.MAX_METADATA)
        context.cache.remember(key, data)
    return metadata.parse(data)
