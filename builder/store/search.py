"""Finds stored builds and wheels by what a person types."""

from collections.abc import Collection
from pathlib import Path

from packaging.requirements import Requirement
from packaging.version import Version

from builder.errors import UsageError
from builder.model import Release
from builder.resolve.releases import parse_spec
from builder.store.builds import Build
from builder.store.queue import QueuedJob
from builder.store.store import Store
from builder.store.wheels import Wheel


def find_builds(store: Store, text: str, targets: Collection[str] | None) -> list[Build]:
    """List the latest build of each release that matches a spec, the most recent last."""
    spec = parse_spec(text)
    found = [
        build
        for build in store.builds.latest_of_project(spec.name)
        if _matches(spec, build.release, targets)
    ]
    if not found:
        raise UsageError(
            f"Nothing that matches {text} has been built here.", "See `builder status`."
        )
    return found


def find_wheels(store: Store, text: str, targets: Collection[str] | None) -> list[Wheel]:
    """List the wheels that match a spec or have a file name, the newest version last."""
    filename = Path(text).name if text.endswith(".whl") else None
    spec = parse_spec(filename.partition("-")[0] if filename else text)
    found = [
        wheel
        for wheel in store.wheels.of_project(spec.name)
        if filename in (None, wheel.filename) and _matches(spec, wheel.release, targets)
    ]
    if not found:
        raise UsageError(f"No wheel here matches {text}.", "See `builder status`.")
    return sorted(found, key=lambda wheel: (Version(wheel.version), wheel.last_wanted))


def find_unbuilt(store: Store, text: str, targets: Collection[str] | None) -> list[Build]:
    """List every build that matches a spec and made no wheel."""
    spec = parse_spec(text)
    builds = (build for build in store.builds.of_project(spec.name) if build.wheel is None)
    return [build for build in builds if _matches(spec, build.release, targets)]


def find_running(
    store: Store, text: str | None, targets: Collection[str] | None
) -> QueuedJob | None:
    """Find the last job to start that has a log and matches a spec, if one is given."""
    spec = parse_spec(text) if text else None
    for claim in reversed(store.queue.running()):
        release = claim.job.release
        started = (store.root / claim.log).exists()
        if started and _matches(spec or Requirement(release.name), release, targets):
            return claim
    return None


def _matches(spec: Requirement, release: Release, targets: Collection[str] | None) -> bool:
    return (
        spec.name == release.name
        and spec.specifier.contains(release.version, prereleases=True)
        and (targets is None or release.target in targets)
    )
