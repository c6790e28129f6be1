"""Decides which wheels to promise, and turns a request for one into a build."""

import ipaddress
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from packaging.version import Version

from builder.config import LOGGED_IN, Settings
from builder.errors import Refusal
from builder.model import Job, Release, Status, Target, WheelTests
from builder.pipeline.plan.source import job_for
from builder.resolve import metadata, releases
from builder.resolve.exclusions import Exclusions
from builder.store import Build, QueuedJob, Store, Wheel
from builder.store.queue import REQUESTED
from builder.upstream import File, PackageIndex
from builder.upstream.package_index import matches


class NotOffered(Exception):
    """No wheel of that release is promised."""


class OverLimit(Exception):
    """The day's builds are used up."""


@dataclass(frozen=True)
class Gaps:
    """The sdists of a project of which a target has no wheel that a board could simply install."""

    buildable: Sequence[File]
    failed: Sequence[tuple[File, Build]]


def sdists_without_wheels(files: Iterable[File], target: Target) -> list[File]:
    """Choose the sdist of each release of which upstream has no wheel for a target."""
    by_version: dict[Version, list[File]] = defaultdict(list)
    for file in files:
        if releases.usable(file, target):
            by_version[file.version].append(file)
    bare = (
        one for one in by_version.values() if all(f.is_sdist or f.yanked is not None for f in one)
    )
    return list(filter(None, map(releases.best_sdist, bare)))


@dataclass
class OnDemand:
    settings: Settings
    store: Store
    index: PackageIndex
    targets: dict[str, Target]
    wake: Callable[[], None]  # tells the executor of a new job
    ask_backend: Callable[[File, Job], bytes | None]  # for metadata, in the sandbox

    def __post_init__(self) -> None:
        self._rules, self._excluded = (
            self.settings.on_demand,
            Exclusions(self.settings.watch.exclude),
        )
        networks = (one for one in self._rules.clients if one != LOGGED_IN)
        self._networks = list(map(ipaddress.ip_network, networks))

    def serves(self, address: str, *, is_logged_in: bool) -> bool:
        """Whether a client may start builds."""
        if not self._rules.clients or (is_logged_in and LOGGED_IN in self._rules.clients):
            return True
        try:
            client = ipaddress.ip_address(address.removeprefix("::ffff:"))
        except ValueError:
            return False
        return any(client in network for network in self._networks)

    def gaps(self, name: str, files: Sequence[File], target: Target) -> Gaps:
        """Sort upstream's `files` of a project into what can be had, and what has failed."""
        if target.name not in self.targets or not matches(name, self._rules.projects):
            return Gaps((), ())
        store, buildable, failed = self.store, [], []
        built = {Version(wheel.version) for wheel in store.wheels.of_project(name, target.name)}
        removed = set(map(Version, store.tombstones.versions(name, target.name)))
        queued = set(map(Version, store.queue.versions(name, target.name)))
        builds = store.builds.latest_of_project(name)
        ended = {Version(build.version): build for build in builds if build.target == target.name}
        has_room = store.demand.admitted_today() < self._rules.daily_limit
        for file in sdists_without_wheels(files, target):
            version, last = file.version, ended.get(file.version)
            release = Release(target.name, name, str(version))
            if version in removed or self._excluded.excludes(name, release.version):
                continue
            if version in built and self._ready(release):
                continue
            if version not in queued and last and last.would_repeat(self._job(file, target.name)):
                failed.append((file, last))
            elif has_room or version in queued or store.demand.is_admitted(release):
                buildable.append(file)
        return Gaps(buildable, failed)

    def settle(self, release: Release) -> Wheel | Build | None:
        """Find a release's wheel or failure, or else see that it is queued and return None.

        Raises NotOffered or OverLimit.
        """
        queued = self.store.queue.find(release)  # first, since a job leaves as its wheel arrives
        if wheel := self._ready(release):
            return wheel
        if queued:
            return self._follow(queued)
        file, files = self._sdist(release)
        job, plain = self._job(file, release.target), self.store.wheels.best(release)
        with self.store.transaction():
            last = self.store.builds.latest(release)
            if self.store.queue.find(release) or plain != self.store.wheels.best(release):
                return None  # it has moved on while upstream was read
            if not plain and last and last.would_repeat(job):
                return last
            self._admit(release, files)
            self.store.queue.add(job.as_self_contained() if plain else job, REQUESTED, uploaded=0)
        self.wake()
        return None

    def _follow(self, queued: QueuedJob) -> Build | None:
        """Put a job ahead of the watch list, unless it is waiting out an error of ours."""
        if queued.state == "delayed":
            return self.store.builds.latest(queued.job.release)
        if queued.priority > REQUESTED:
            self.store.queue.put_first(queued)
        return None

    def metadata(self, release: Release) -> bytes | None:
        """Find a release's metadata with no wheel of ours. None if only building it can tell.

        Raises NotOffered or OverLimit.
        """
        file, files = self._sdist(release)
        wheels = (one for one in files if one.version == file.version and not one.is_sdist)
        # Like every lock tool, take all wheels of a release to need the same.
        theirs = min(
            wheels, key=lambda one: ("linux" not in one.filename, one.size or 0), default=None
        )
        try:
            data = metadata.text_of(theirs or file, self.index)
        except Refusal:
            return None
        if metadata.parse(data, from_sdist=theirs is None).reliable:
            return data
        if self.store.queue.find(release) or self.store.builds.latest(release):
            return None
        self._admit(release, ())  # since its own code is to run
        return self.ask_backend(file, self._job(file, release.target))

    def _admit(self, release: Release, files: Sequence[File]) -> None:
        if not self.store.demand.admit(release, self._rules.daily_limit):
            raise OverLimit
        if files:
            finals = [file.version for file in files if not file.version.is_prerelease]
            self.store.demand.keep_current(
                release.name, release.target, str(max(finals, default=0))
            )

    def _sdist(self, release: Release) -> tuple[File, list[File]]:
        """Find upstream's sdist of a release, and all its files of that project."""
        target, name, version = release
        is_allowed = matches(name, self._rules.projects) and not self._excluded.excludes(
            name, version
        )
        if (
            target not in self.targets
            or not is_allowed
            or self.store.tombstones.of_release(release)
        ):
            raise NotOffered
        files = public_files(name, self.store, self.index)
        own = (file for file in files if file.version == Version(version))
        for file in sdists_without_wheels(own, self.targets[target]):
            if str(file.version) == version:  # 1.0.0 is not a second release beside 1.0
                return file, files
        raise NotOffered

    def _job(self, file: File, target: str) -> Job:
        watch = self.settings.watch
        tests = WheelTests(with_deps=watch.with_deps, exclude=watch.exclude)
        return job_for(file, target).replace(accel=self.settings.accel, tests=tests)

    def _ready(self, release: Release) -> Wheel | None:
        """Find the wheel to hand out. A board that only runs pip needs one with its libraries."""
        wheels = self.store.wheels
        plain, target = wheels.best(release), self.targets.get(release.target)
        if plain is None or target is None or not self._rules.self_contained:
            return plain
        lacks_libraries = {*plain.apt_runtime} - {*target.implied_packages}
        if not (lacks_libraries and "-linux_" in plain.tags) or plain.yanked is not None:
            return plain
        if bundled := wheels.self_contained(release, plain.untagged_sha256):
            return bundled
        last = self.store.builds.latest(release)
        return plain if last and last.status != Status.BUILT else None


def public_files(name: str, store: Store, index: PackageIndex) -> list[File]:
    """List upstream's files of a project. It is not asked about a private name.

    No stranger's project may take the place of one of ours, even for a board with no login.
    """
    has_own_wheel = any(wheel.private_sdist for wheel in store.wheels.of_project(name))
    if has_own_wheel or store.builds.is_own_project(name):
        return []
    return [file for file in index.project(name).files if not file.private]
