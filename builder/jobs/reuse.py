"""Decides whether a stored wheel can stand for a job."""

from builder.jobs.retries import circumstances
from builder.model.job import Job
from builder.pipeline.built import serves_public_sdist
from builder.pipeline.context import BuildContext
from builder.store.store import Store
from builder.store.wheels import Wheel


def stored_wheel(context: BuildContext, store: Store, job: Job) -> Wheel | None:
    """Find the plain wheel of a job's sdist. A private one will not do for a public build."""
    wheel = store.wheels.best(job.release, job.sdist_sha256)
    if wheel is None or job.has_private_sdist or not wheel.private:
        return wheel
    record = store.records.any_copy(wheel)
    serves = record is None or serves_public_sdist(record, context.index.following(job.indexes))
    return wheel if serves else None


def follows_recipe(context: BuildContext, store: Store, wheel: Wheel) -> bool:
    """Whether a build with the release's present recipe has given this wheel."""
    known = store.builds.circumstances_of(wheel)
    if circumstances(context, wheel.release, None) in known:
        return True
    record = store.records.any_copy(wheel)
    if "" not in known or record is None:
        return "" in known
    # Its build did not note the recipe, and the lock's has the repairs too.
    recipe, _ = context.recipes.for_job(Job(**wheel.release._asdict()))
    then = record.lock.recipe
    return (
        then.merge(recipe).replace(jobs=then.jobs).key == then.key
        and then.patches == recipe.patches
    )
