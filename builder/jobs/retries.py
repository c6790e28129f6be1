"""Queues failures again. A failure is the package's own, so only a change of its cause helps."""

import contextlib
import functools
import time
from collections.abc import Collection, Iterable, Sequence

from builder import __version__
from builder.errors import MachineError, UsageError
from builder.keys import key_of
from builder.model.base import Release
from builder.model.causes import LIMIT_SETTINGS, Cause, Status
from builder.model.indexes import Indexes
from builder.model.job import Job
from builder.model.target import shipped_targets
from builder.pipeline.context import BuildContext
from builder.resolve import releases
from builder.store.builds import Build
from builder.store.queue import NOTICED, REQUESTED
from builder.store.search import find_builds
from builder.store.store import Store

BLOCKERS_ASKED, BLOCKER_INTERVAL = 20, 3600
ONLY_TESTED = "only tested"  # the circumstances of a build that says nothing about any recipe
_NEVER_CHANGES = (Cause.REQUIRES_PYTHON, Cause.NO_SDIST, Cause.UPSTREAM_WHEEL)


def circumstances(context: BuildContext, release: Release, cause: Cause | None) -> str:
    """Make a key of everything of ours that bears on a failure with this cause, or on a wheel."""
    if cause in _NEVER_CHANGES:
        return ""
    job = Job(**release._asdict())
    recipe, limits = context.recipes.for_job(job)
    if cause is None:
        stated = recipe.model_dump(mode="json", exclude={"jobs"}, exclude_defaults=True)
        return key_of(stated, context.settings.strip)
    parts: list[object] = [__version__, recipe.key, context.settings.repairs]
    if cause in LIMIT_SETTINGS:
        parts.append(getattr(limits, LIMIT_SETTINGS[cause]))
    if cause == Cause.TESTS_FAILED:
        parts.append(context.recipes.tests_for(job).key)
    if cause == Cause.NOT_REPRODUCIBLE:
        parts.append(context.settings.build_twice)
    target = shipped_targets().get(release.target)
    if cause == Cause.MISSING_SYSTEM_PACKAGE and target:
        lists = context.debian.archive(target.suite).lists_key()
        parts += [lists] if lists else []
    return key_of(parts)


def select(
    store: Store, specs: Sequence[str], causes: Sequence[str], targets: Collection[str]
) -> list[Build]:
    """Find the builds that `builder retry` means: those not built, by spec, by cause or both."""
    if specs:
        found = [build for spec in specs for build in find_builds(store, spec, targets)]
    else:
        found = [build for cause in causes for build in store.builds.latest_with_cause(cause)]
    return [
        build
        for build in found
        if build.status not in (Status.BUILT, Status.SKIPPED)
        and build.target in targets
        and (not causes or build.cause in causes)
    ]


def requeue(store: Store, builds: Iterable[Build], priority: int = NOTICED) -> None:
    for build in builds:
        job = build.details().job.afresh()
        if priority == REQUESTED or not store.removals.bars(job):
            store.queue.add(job, priority, uploaded=build.finished)


def unblock(store: Store, name: str, target: str) -> None:
    """Queue whatever failed for want of `name`, which can now be had."""
    requeue(store, store.builds.blocked_by(name, target))


def requeue_changed(context: BuildContext, store: Store) -> None:
    """Queue the failures whose recipe, limit or other circumstances have changed."""
    for failure in store.builds.failures():
        if failure.release.target not in context.settings.targets:
            continue
        changed = circumstances(context, failure.release, failure.cause) != failure.circumstances
        if changed and (build := store.builds.get(failure.id)):
            requeue(store, [build])


def requeue_if_upstream_has_it(context: BuildContext, store: Store) -> None:
    """Look hourly at the requirements that block most builds, in case a usable file appears."""
    if time.time() - store.state.get("subjects.asked", 0) < BLOCKER_INTERVAL:
        return
    blockers = store.builds.blockers(BLOCKERS_ASKED)
    for name, target, since in blockers:
        with contextlib.suppress(MachineError, UsageError):
            # It may be on an index that a user's file named, and then is not upstream's to hear of.
            jobs = (build.details().job for build in store.builds.blocked_by(name, target))
            indexes = functools.reduce(Indexes.merge, (job.indexes for job in jobs), Indexes())
            listed = context.index.following(indexes).project(name).files
            usable = [one for one in listed if releases.usable(one, context.targets.get(target))]
            key, seen = f"subject.{target}.{name}", key_of(sorted(one.filename for one in usable))
            later = any(one.uploaded and one.uploaded.timestamp() > since for one in usable)
            if store.state.get(key, "" if later else seen) != seen:
                unblock(store, name, target)
            store.state.set(key, seen)
    if blockers:
        store.state.set("subjects.asked", time.time())
