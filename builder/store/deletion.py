"""Removes wheels and builds for good, with their logs and the inputs that nothing else needs."""

import contextlib
import glob
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from builder.model import Release
from builder.store.builds import Build
from builder.store.publish import publishing
from builder.store.store import Store
from builder.store.wheels import Wheel


@dataclass(frozen=True)
class Unwanted:
    """What is to be removed."""

    wheels: Sequence[Wheel] = ()
    builds: Sequence[Build] = ()  # that made no wheel
    sdists: Collection[str] = ()  # the hashes of kept ones that no wheel was made of
    logs: Collection[Path] = ()  # that belong to no build


@dataclass(frozen=True)
class Removed:
    logs: int
    inputs: int
    digests: set[str]  # of the wheels and their sdists, to drop from the cache as well
    dependants: list[Wheel]  # wheels that were built with these, which therefore stay as inputs


def remove(store: Store, unwanted: Unwanted) -> Removed:
    """Commit first and delete after, so that a crash leaves nothing that is offered."""
    with publishing(store):
        wheels, builds = unwanted.wheels, _builds_of(store, unwanted)
        own = {wheel.untagged_sha256 for wheel in wheels}
        sdists = {digest for wheel in wheels for digest in store.wheels.sdists_of(wheel)}
        sdists |= {*unwanted.sdists, *filter(None, (b.details().job.sdist_sha256 for b in builds))}
        named = own.union(sdists, *(_inputs_of(store, wheel) or () for wheel in wheels))
        with store.transaction():
            logs = {*unwanted.logs, *_delete_rows(store, wheels, builds)}
            store.inputs.withdraw(named)
            unneeded, dependants = set(named), []
            for other in store.wheels.all():
                needed = _inputs_of(store, other)
                unneeded -= named if needed is None else needed  # if unknown, it may need any
                unneeded.discard(other.sdist_sha256)
                store.inputs.offer(named.intersection(needed or ()), private=other.private)
                if (own - {other.untagged_sha256}).intersection(needed or ()):
                    dependants.append(other)
            for name in store.projects.with_private_files():
                store.projects.drop_private_files(name, unneeded)
            inputs = store.inputs.drop(unneeded - store.projects.private_digests())
        logs = {path for path in logs if path.exists()}
        for path in (*(path for wheel in wheels for path in wheel.files), *logs, *inputs):
            path.unlink(missing_ok=True)
            with contextlib.suppress(OSError):  # unless the project has other files
                path.parent.rmdir()
        store.db.purge()
    return Removed(len(logs), len(inputs), (own | sdists) & unneeded, dependants)


def _builds_of(store: Store, unwanted: Unwanted) -> list[Build]:
    """Add the builds of the wheels, and those failures of their releases that are as private."""
    found = {build.id: build for build in unwanted.builds}
    for wheel in unwanted.wheels:
        for build in store.builds.of_project(wheel.name):
            is_its_failure = build.wheel is None and build.private == wheel.private
            if build.wheel == wheel.id or (is_its_failure and build.release == wheel.release):
                found[build.id] = build
    return list(found.values())


def _inputs_of(store: Store, wheel: Wheel) -> set[str] | None:
    record = store.records.any_copy(wheel)
    return record.digests if record else None


def _delete_rows(store: Store, wheels: Sequence[Wheel], builds: Sequence[Build]) -> set[Path]:
    """Delete what the database has on them, and return the logs that go with that."""
    for build in builds:
        store.builds.delete(build)
    for wheel in wheels:
        store.wheels.delete(wheel)
        store.tombstones.add(wheel)
    releases = {wheel.release for wheel in wheels} | {build.release for build in builds}
    for release in releases:
        store.usage.forget(release.name)
    for queued in filter(None, map(store.queue.find, releases)):
        if not queued.requester:
            store.queue.finish(queued, retry=False)
    return {path for release in releases for path in _unclaimed_logs(store, release)}


def _unclaimed_logs(store: Store, release: Release) -> set[Path]:
    """List the logs of a release that neither a build nor a queued job has."""
    folder = store.root / "logs" / release.target / release.name
    claimed = {build.log_path for build in store.builds.of_project(release.name)}
    if queued := store.queue.find(release):
        claimed.add(store.root / queued.log)
    return set(folder.glob(f"{glob.escape(release.version)}-*.log")) - claimed
