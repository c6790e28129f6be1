"""Has a backend make something other than a wheel: a folder's sdist, or an sdist's metadata.

These are repaired like any build, but neither queued, tested nor published.
"""

from builder.diagnose.next_attempt import final_attempt
from builder.model.job import Job, Needs, SdistJob
from builder.model.verdict import Verdict
from builder.pipeline.assembly import Pipeline, Workspace
from builder.pipeline.build.attempt import FileOutput
from builder.pipeline.job import make_attempts, verdict_of, waiting
from builder.pipeline.plan.source import Source
from builder.resolve.built_wheels import Built


def make_sdist(
    job: SdistJob, checkout: Source, pipeline: Pipeline, built: Built, workspace: Workspace
) -> Verdict | Needs:
    return _make(job, checkout, FileOutput("sdist", workspace.output), pipeline, built, workspace)


def make_metadata(
    job: Job, sdist: Source, pipeline: Pipeline, built: Built, workspace: Workspace
) -> Verdict | Needs:
    return _make(job, sdist, FileOutput("metadata", workspace.output), pipeline, built, workspace)


def _make(
    job: Job | SdistJob,
    source: Source,
    output: FileOutput,
    pipeline: Pipeline,
    built: Built,
    workspace: Workspace,
) -> Verdict | Needs:
    with pipeline.open_log(job, workspace) as log:
        try:
            builder = pipeline.builder_for(job, source, output, built, workspace, log)
            state, needs = make_attempts(builder, job.checkpoint or builder.start())
            if needs:
                return waiting(job, needs, state, log)
            verdict = final_attempt(state).verdict
        except Exception as error:
            verdict = verdict_of(error, log)
        log.result(job.name, verdict)
        return verdict
