"""Decides whether a stored wheel can stand for a job."""

import logging
from dataclasses import dataclass

from builder.jobs.retries import Retries
from builder.model import Job, OwnSettings, Tested
from builder.pipeline.build.bundled_libraries import replaced_libraries
from builder.pipeline.plan.recipes import Recipes
from builder.resolve.built_wheels import serves_public_sdist
from builder.sandbox import Targets
from builder.store import Store, Wheel
from builder.upstream import Debian, PackageIndex

log = logging.getLogger("builder")


def stored_wheel(job: Job, store: Store, index: PackageIndex) -> Wheel | None:
    """Find the plain wheel of a job's sdist. A private one will not do for a public build."""
    wheel = store.wheels.best(job.release, job.sdist_sha256)
    if wheel is None or job.has_private_sdist or not wheel.private:
        return wheel
    record = store.records.any_copy(wheel)
    serves = record is None or serves_public_sdist(record, index.following(job.indexes))
    return wheel if serves else None


@dataclass(frozen=True)
class Reuse:
    store: Store
    index: PackageIndex
    recipes: Recipes
    retries: Retries
    targets: Targets
    debian: Debian

    def wheel_for(self, job: Job, *, is_new: bool) -> Wheel | None:
        """Find the wheel of a job's sdist and recipe. One that `is_new` has today's recipe."""
        plain = stored_wheel(job, self.store, self.index)
        if plain and job.is_self_contained:
            bundled = self.store.wheels.self_contained(job.release, plain.untagged_sha256)
            return None if bundled and self._is_outdated(bundled) else bundled
        if plain and plain.may_carry_libraries and not is_new and self._is_outdated(plain):
            return None
        return plain if plain and (is_new or self._follows_recipe(plain, job.own)) else None

    def needs_test(self, job: Job, wheel: Wheel) -> bool:
        """Whether more of a test is asked for than the wheel's record shows."""
        tests = self.recipes.tests_for(job)
        if job.tests.command or not tests.may_build:
            return job.tests.command is not None
        record = self.store.records.read(wheel)
        run = record.test_run
        if record.failed_test and tests.command:
            return True
        if run is None:  # from before requirements were installed for the test
            return tests.command is not None or record.tested == Tested.PARTIAL
        wanted = tests.command, tests.requires, tests.checkout and tests.checkout.sha256
        if tests.command and (run.command, run.requires, run.checkout_sha256) != wanted:
            return True
        since = (w for name in run.missing for w in self.store.wheels.of_project(name, job.target))
        arrived = any(other.published > run.at.timestamp() for other in since)
        return bool(run.missing) and (arrived or not run.with_deps)

    def _follows_recipe(self, wheel: Wheel, own: OwnSettings | None) -> bool:
        """Whether a build with the release's present recipe has given this wheel."""
        known = self.store.builds.settings_keys_of(wheel)
        if self.retries.settings_key(wheel.release, None, own) in known:
            return True
        record = self.store.records.any_copy(wheel)
        if "" not in known or record is None:
            return "" in known
        # Its build did not note the recipe, and the lock's has the repairs too.
        (recipe, _), then = self.recipes.merged(*wheel.release, own), record.lock.recipe
        adds_nothing = then.merge(recipe).replace(jobs=then.jobs).key == then.key
        return adds_nothing and then.patches == recipe.patches

    def _is_outdated(self, wheel: Wheel) -> bool:
        """Whether Debian has replaced a library that a self-contained wheel carries."""
        record = self.store.records.read(wheel)
        if problem := self.debian.refresh(record.lock.target):
            log.warning("warning: %s may carry outdated libraries. %s", wheel.filename, problem)
        if replaced := replaced_libraries(record, self.targets, self.debian):
            log.warning("Debian has updated %s in %s.", ", ".join(replaced), wheel.filename)
        return bool(replaced)
