"""Says what `builder build` would do, without building a wheel."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from builder.errors import Refusal
from builder.jobs.coordinator import Coordinator
from builder.jobs.request import BuildRequest
from builder.jobs.target_build import TargetBuild
from builder.keys import key_of
from builder.model import Job, Model, Release, Status, Verdict
from builder.pipeline.assembly import Pipeline
from builder.pipeline.job import run_side_job
from builder.pipeline.plan.recipes import Recipes
from builder.resolve import metadata
from builder.resolve.built_wheels import Built
from builder.resolve.metadata import Metadata
from builder.resolve.runtime_resolver import Action
from builder.sandbox import Targets
from builder.upstream import Cache, File


class PlannedStep(Model):
    action: Action
    name: str
    version: str | None
    target: str
    needed_by: tuple[str, ...] = ()
    detail: str | None = None


@dataclass(frozen=True)
class MetadataAsker:
    coordinator: Coordinator
    built: Built
    recipes: Recipes
    targets: Targets
    cache: Cache
    failures: dict[Release, str] = field(default_factory=dict)  # why a backend gave none

    def ask(self, file: File, job: Job) -> Metadata | None:
        """Ask an sdist's backend for its metadata. None if it fails, or needs a build for that."""
        data = self.text(file, job)
        return None if data is None else metadata.parse(data)

    def text(self, file: File, job: Job) -> bytes | None:
        recipe, _ = self.recipes.for_job(job)
        key = key_of(file.hashes, self.targets.get(job.target).key, recipe.key)
        if data := self.cache.recall(key) if file.hashes else None:
            return data
        if job.release in self.failures:
            return None
        pipeline = self.coordinator.pipeline
        with self.coordinator.workspace(job) as workspace:
            try:
                ending = run_side_job(job, pipeline.source(job), pipeline, self.built, workspace)
            except Refusal as refusal:
                ending = Verdict.of(refusal)
            if isinstance(ending, Verdict) and ending.status in (Status.FAILED, Status.UNSUPPORTED):
                self.failures[job.release] = f"{ending.detail} {ending.remedy or ''}".strip()
            if not workspace.output.exists():
                return None
            with workspace.output.open("rb") as stream:
                self.cache.remember(key, data := stream.read(metadata.MAX_METADATA))
        return data


def plan_steps(
    build: TargetBuild, request: BuildRequest, pipeline: Pipeline, asker: MetadataAsker
) -> list[PlannedStep]:
    build.resolve(lambda file: asker.ask(file, build.job_for(file)))
    wanted, steps = build.wanted, []
    unknown = {
        one.file.name: "Its own requirements will be known once it is built."
        for one in build.resolution.dependencies
        if wanted.with_deps and not one.known
    }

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
            obstacle = asker.failures.get(job.release) or _obstacle(job, pipeline)
            detail = obstacle or unknown.get(job.name)
            add(Action.IMPOSSIBLE if obstacle else Action.BUILD, job.name, job.version, detail)
    for one in build.dependencies:
        action = one.action
        if action == Action.REUSE and not request.reusable(build.job_for(one.file)):
            action = Action.BUILD
        detail = unknown.get(one.file.name)
        if failure := asker.failures.get(build.job_for(one.file).release):
            action, detail = Action.IMPOSSIBLE, failure
        add(action, one.file.name, one.file.version, detail, one.chain)
    for problem in build.resolution.problems:
        add(Action.IMPOSSIBLE, problem.needs[0].name, None, problem.reason, problem.needs[0].chain)
    return steps


def _obstacle(job: Job, pipeline: Pipeline) -> str | None:
    """Say why a job cannot be built, if its sdist alone shows that."""
    try:
        pipeline.source(job)
    except Refusal as refusal:
        return refusal.message
    return None
