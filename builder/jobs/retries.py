"""Queues failures again. A failure is the package's own, so only a change of its cause helps."""

import contextlib
import functools
import time
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from builder import __version__
from builder.config import Settings
from builder.errors import MachineError, UsageError
from builder.keys import key_of
from builder.model import Cause, Indexes, Job, OwnSettings, Release, Status, shipped_targets
from builder.model.causes import LIMIT_SETTINGS
from builder.pipeline.plan.recipes import Recipes
from builder.resolve import releases
from builder.sandbox import Targets
from builder.store import Build, Store
from builder.store.queue import NOTICED, REQUESTED
from builder.store.search import find_builds
from builder.upstream import Debian, PackageIndex

BLOCKERS_ASKED, BLOCKER_INTERVAL = 20, 3600
ONLY_TESTED = "only tested"  # the settings key of a build that says nothing about any recipe
_NEVER_CHANGES = (Cause.REQUIRES_PYTHON, Cause.NO_SDIST, Cause.UPSTREAM_WHEEL)


@dataclass(frozen=True)
class Retries:
    settings: Settings
    store: Store
    recipes: Recipes
    debian: Debian
    index: PackageIndex
    targets: Targets

    def settings_key(
        self, release: Release, cause: Cause | None, own: OwnSettings | None = None
    ) -> str:
        """Make a key of all of ours that bears on a failure with this cause, or on a wheel."""
        if cause in _NEVER_CHANGES:
            return ""
        # A failure is queued again as it was, so a change in its project could not help it.
        job = Job(**release._asdict(), own=None if cause else own)
        recipe, limits = self.recipes.for_job(job)
        if cause is None:
            stated = recipe.model_dump(mode="json", exclude={"jobs"}, exclude_defaults=True)
            return key_of(stated, self.settings.strip)
        parts: list[object] = [__version__, recipe.key, self.settings.repairs]
        if cause in LIMIT_SETTINGS:
            parts.append(getattr(limits, LIMIT_SETTINGS[cause]))
        if cause == Cause.TESTS_FAILED:
            parts.append(self.recipes.tests_for(job).key)
        if cause == Cause.NOT_REPRODUCIBLE:
            parts.append(self.settings.build_twice)
        target = shipped_targets().get(release.target)
        if cause == Cause.MISSING_SYSTEM_PACKAGE and target:
            lists = self.debian.archive(target).lists_key()
            parts += [lists] if lists else []
        return key_of(parts)

    def select(
        self, specs: Sequence[str], causes: Sequence[str], targets: Collection[str]
    ) -> list[Build]:
        """Find the failures that `builder retry` means: by spec, by cause or both."""
        if specs:
            found = [build for spec in specs for build in find_builds(self.store, spec, targets)]
        else:
            found = [
                build for cause in causes for build in self.store.builds.latest_with_cause(cause)
            ]
        return [
            build
            for build in found
            if build.status not in (Status.BUILT, Status.SKIPPED)
            and build.target in targets
            and (not causes or build.cause in causes)
        ]

    def requeue(self, builds: Iterable[Build], priority: int = NOTICED) -> None:
        for build in builds:
            job = build.details().job.afresh()
            if priority == REQUESTED or not self.store.tombstones.bars(job):
                self.store.queue.add(job, priority, uploaded=build.finished)

    def unblock(self, name: str, target: str) -> None:
        """Queue whatever failed for want of `name`, which can now be had."""
        self.requeue(self.store.builds.blocked_by(name, target))

    def requeue_changed(self) -> None:
        """Queue the failures whose recipe, limit or other settings have changed."""
        for failure in self.store.builds.failures():
            if failure.release.target not in self.settings.served_targets:
                continue
            changed = self.settings_key(failure.release, failure.cause) != failure.settings_key
            if changed and (build := self.store.builds.get(failure.id)):
                self.requeue([build])

    def requeue_if_upstream_has_it(self) -> None:
        """Look hourly for a usable file of the requirements that block most builds."""
        if time.time() - self.store.state.get("subjects.asked", 0) < BLOCKER_INTERVAL:
            return
        blockers = self.store.builds.blockers(BLOCKERS_ASKED)
        for name, target, since in blockers:
            with contextlib.suppress(MachineError, UsageError):
                # It may be on an index of the user's, and then is not upstream's to hear of.
                jobs = (build.details().job for build in self.store.builds.blocked_by(name, target))
                indexes = functools.reduce(Indexes.merge, (job.indexes for job in jobs), Indexes())
                listed = self.index.following(indexes).project(name).files
                usable = [one for one in listed if releases.usable(one, self.targets.get(target))]
                key = f"subject.{target}.{name}"
                seen = key_of(sorted(one.filename for one in usable))
                later = any(one.uploaded and one.uploaded.timestamp() > since for one in usable)
                if self.store.state.get(key, "" if later else seen) != seen:
                    self.unblock(name, target)
                self.store.state.set(key, seen)
        if blockers:
            self.store.state.set("subjects.asked", time.time())
