"""Decides which wheels to promise, and turns a request for one into a build."""

import ipaddress
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from packaging.version import Version

from builder.config import LOGGED_IN, Settings
from builder.errors import Refusal
from builder.model import Job, Release, Status, Target, WheelTests
from builder.pipeline.plan.recipes import Recipes
from builder.pipeline.plan.source import job_for
from builder.resolve import metadata, releases
from builder.resolve.exclusions import Exclusions
from builder.store import Build, QueuedJob, Store, Wheel
from builder.store.queue import REQUESTED
from builder.upstream import File, PackageIndex
from builder.upstream.package_index import matches

RETRY_SECONDS = 60  # after an error of ours, before a request has the build tried again


class NotOffered(Exception):
    """No wheel of that release is promised."""


class OverLimit(Exception):
    """The day's builds are used up."""


@dataclass(frozen=True)
class Gaps:
    """The sdists of a project of which a target has no wheel that a board could simply install."""

    buildable: Sequence[File]
    failed: Sequence[tuple[File, Build]]


@dataclass(frozen=True)
class Order:
    """A promise that a client has taken up."""

    job: Job
    sdist: File
    upstreams: Sequence[File]  # all the project's files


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
    recipes: Recipes
    stopping: threading.Event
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

    def gaps(self, name: str, files: Sequence[File], target: Target, *, public: bool) -> Gaps:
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
            version, last, job = file.version, ended.get(file.version), self._job(file, target.name)
            if version in removed or not self._allows(job, public):
                continue
            if version in built and self._ready(job):
                continue
            if version not in queued and last and last.would_repeat(job):
                failed.append((file, last))
            elif has_room or version in queued or store.demand.is_admitted(job.release):
                buildable.append(file)
        return Gaps(buildable, failed)

    def _allows(self, job: Job, public: bool) -> bool:
        is_hidden = public and self.recipes.for_job(job)[0].private
        return not (is_hidden or self._excluded.excludes(job.name, job.version))

    def order(self, release: Release, *, public: bool) -> Order:
        """Look a promise up. Raises NotOffered, for a private name just as for an unknown one."""
        target, name, version = release
        if target not in self.targets or not matches(name, self._rules.projects):
            raise NotOffered
        files = public_files(name, self.store, self.index)
        same = [file for file in files if file.version == Version(version)]
        for sdist in sdists_without_wheels(same, self.targets[target]):
            job = self._job(sdist, target)
            is_open = self._allows(job, public) and not self.store.tombstones.bars(job)
            if is_open and job.release == release:  # 1.0.0 must not be a second build of 1.0
                return Order(job, sdist, files)
        raise NotOffered

    def advance(self, order: Order) -> Wheel | Build | None:
        """Find an order's wheel or failure, or else see that it is queued and return None.

        Raises OverLimit.
        """
        store, job = self.store, order.job
        with store.transaction():
            queued, last = store.queue.find(job.release), store.builds.latest(job.release)
            if wheel := self._ready(job):
                return wheel
            if queued:
                return self._follow(queued, last)
            plain = store.wheels.best(job.release, job.sdist_sha256)
            if not plain and last and last.would_repeat(job):
                return last
            self._admit(job)
            finals = (file.version for file in order.upstreams if not file.version.is_prerelease)
            store.demand.keep_current(job.name, job.target, str(max(finals, default=0)))
            store.queue.add(job.as_self_contained() if plain else job, REQUESTED, uploaded=0)
        self.wake()
        return None

    def _follow(self, queued: QueuedJob, last: Build | None) -> Build | None:
        """Put a job ahead of the watch list. If it has just met an error of ours, return that."""
        is_delayed = queued.state == "delayed"
        if is_delayed and last and time.time() - last.finished < RETRY_SECONDS:
            return last
        if is_delayed or queued.priority > REQUESTED:
            self.store.queue.put_first(queued)
        return None

    def stated_metadata(self, order: Order) -> bytes | None:
        """Read a release's metadata from upstream's files, if one of them can be relied on."""
        sdist = order.sdist
        wheels = (one for one in order.upstreams if one.version == sdist.version and one.tags)
        # Like every lock tool, take all wheels of a release to need the same.
        wheel = min(wheels, key=lambda f: ("linux" not in f.filename, f.size or 0), default=None)
        try:
            data = metadata.text_of(wheel or sdist, self.index)
        except Refusal:
            return None
        return data if metadata.parse(data, from_sdist=wheel is None).reliable else None

    def backends_metadata(self, order: Order) -> bytes | None:
        """Run a release's backend for metadata. None if a build is to tell. Raises OverLimit."""
        store, release = self.store, order.job.release
        if store.queue.find(release) or store.builds.latest(release) or store.state.get("paused"):
            return None
        self._admit(order.job)  # since its own code is to run
        return self.ask_backend(order.sdist, order.job)

    def _admit(self, job: Job) -> None:
        if not self.store.demand.admit(job.release, self._rules.daily_limit):
            raise OverLimit

    def _job(self, file: File, target: str) -> Job:
        watch = self.settings.watch
        tests = WheelTests(with_deps=watch.with_deps, exclude=watch.exclude)
        return job_for(file, target).replace(accel=self.settings.accel, tests=tests)

    def _ready(self, job: Job) -> Wheel | None:
        """Find the wheel to hand out. A board that only runs pip needs one with its libraries."""
        wheels, release, target = self.store.wheels, job.release, self.targets[job.target]
        plain = wheels.best(release, job.sdist_sha256)
        if plain is None or not self._rules.self_contained:
            return plain
        lacks_libraries = {*plain.apt_runtime} - {*target.implied_packages}
        if not (lacks_libraries and "-linux_" in plain.tags) or plain.yanked is not None:
            return plain
        if bundled := wheels.self_contained(release, plain.untagged_sha256):
            return bundled
        last = self.store.builds.latest(release)
        has_been_tried = last and (
            last.status != Status.BUILT or last.details().job.is_self_contained
        )
        return plain if has_been_tried else None


def public_files(name: str, store: Store, index: PackageIndex) -> list[File]:
    """List upstream's files of a project. It is not asked about a private name.

    No stranger's project may take the place of one of ours, even for a board with no login.
    """
    has_own_wheel = any(wheel.private_sdist for wheel in store.wheels.of_project(name))
    if has_own_wheel or store.builds.is_own_project(name):
        return []
    return [file for file in index.project(name).files if not file.private]
