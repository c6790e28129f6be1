"""Polls upstream. What is wanted, less what has been tried, goes on the queue."""

import contextlib
import logging
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from packaging.version import InvalidVersion, Version

from builder.config import Settings
from builder.errors import Interrupted, MachineError, UsageError
from builder.index.on_demand import sdists_without_wheels
from builder.jobs.coordinator import Coordinator
from builder.jobs.private_folder import PrivateFolder
from builder.model import Indexes
from builder.resolve import releases
from builder.resolve.dependency import Dependency
from builder.resolve.lines import Line
from builder.resolve.named_indexes import indexes_for
from builder.sandbox import Targets
from builder.schedule.changes import IndexChanges
from builder.schedule.security import requeue_outdated
from builder.schedule.wanted import baseline_of, enqueue, wanted_files, watched_job
from builder.schedule.watchlist import Watchlist, any_release
from builder.schedule.yanks import mirror_yanks
from builder.store.watch_state import Pending
from builder.threads import in_parallel
from builder.upstream import Debian, File, PackageIndex, Project
from builder.upstream.package_index import matches

PENDING_PER_POLL = 5000
PATIENCE = 86400  # seconds to wait for a stale page to catch up
UNWATCHED_PER_POLL, UNWATCHED_INTERVAL = 20, 3600
log = logging.getLogger("builder")


@dataclass
class PollReport:
    problems: list[str] = field(default_factory=list)
    yanks: list[str] = field(default_factory=list)

    @contextlib.contextmanager
    def noting_problems(self) -> Iterator[None]:
        """Note an error and go on, since one bad source must not hold up the others."""
        try:
            yield
        except Interrupted:
            raise
        except (MachineError, UsageError) as error:
            self.problems.append(error.message)


@dataclass
class Watcher:
    settings: Settings
    coordinator: Coordinator
    index: PackageIndex
    targets: Targets
    debian: Debian
    changes: IndexChanges
    private_folder: PrivateFolder

    def __post_init__(self) -> None:
        self.store, self.retries = self.coordinator.store, self.coordinator.retries
        self._private_names: set[str] = set()
        self._warned_of: set[str] = set()
        self._read_watchlist()
        self.retries.requeue_changed()

    def _read_watchlist(self) -> None:
        self.watchlist = Watchlist(self.settings.watch, self.settings.same_as_upstream)
        index, targets = self.index, map(self.targets.get, self.settings.targets)
        self._watched_index = index.following(indexes_for(self.watchlist.listed, index, targets))

    def poll(self) -> PollReport:
        """Look once at every project that may have changed."""
        report, watch = PollReport(), self.store.watch
        with report.noting_problems():  # if a file is being edited, the last good list stands
            self._read_watchlist()
        names = list(self.watchlist.named)
        with report.noting_problems():
            names += self._list_private()
        with report.noting_problems():
            names += self.changes.from_list(self.watchlist)
        with report.noting_problems():
            self.changes.from_feed(self.watchlist)
        if self.settings.on_demand.enabled:
            names += self.store.demand.current_names(self.settings.on_demand.keep_current)
        # Projects that were built on request have yanks to mirror too.
        names += watch.longest_unchecked(UNWATCHED_PER_POLL, UNWATCHED_INTERVAL)
        pending = {one.name: one for one in watch.pending(PENDING_PER_POLL)}

        def look_at(name: str) -> None:
            settled = False
            with report.noting_problems():
                settled = self._look_at(name, pending.get(name), report)
            if name in pending:
                watch.tried(name, settled=settled)

        in_parallel(look_at, dict.fromkeys([*names, *pending]))
        self.retries.requeue_if_upstream_has_it()
        for target in self.settings.served_targets:
            with report.noting_problems():
                requeue_outdated(self.store, self.targets, self.debian, target)
        self.coordinator.site.refresh()
        if not report.problems:
            self.store.state.set("last_poll", time.time())
        return report

    def _list_private(self) -> set[str]:
        for file in self.private_folder.scan():
            for target in self.settings.targets:
                self.retries.unblock(file.name, target)
        self._private_names.update(self.store.projects.with_private_files())
        self._private_names.update(self.changes.private_names())
        return self._private_names

    def _look_at(self, name: str, pending: Pending | None, report: PollReport) -> bool:
        """Read a project's page and act on it. Returns False if the page is still stale."""
        if self.coordinator.engine.stopping.is_set():
            raise Interrupted
        withheld = self._withheld(name)
        project = self._watched_index.project(name, fresh=True)
        for filename in sorted(withheld ^ self._withheld(name)):
            news = "offered again" if filename in withheld else "withheld: upstream's quarantine"
            report.yanks.append(f"{filename} is {news}")
            log.info("%s", report.yanks[-1])
        serial, baseline = self.store.watch.project(name)
        if project.serial is not None and project.serial < (serial or 0):
            return False  # an older copy than one already seen
        is_recent = pending and time.time() - pending.noticed < PATIENCE
        if pending and is_recent and not _caught_up(project, pending):
            return False
        report.yanks += mirror_yanks(project, self.store.wheels, self._watched_index)
        if starts := self._starting_points(project, pending):
            if baseline is None:
                baseline = self._first_baseline(project, pending, starts)
            self._enqueue(project, starts, baseline)
        if self.settings.on_demand.enabled and not project.private:
            self._keep_current(project)
        self.store.watch.saw(name, project.serial, baseline)
        self.coordinator.wake()
        return True

    def _withheld(self, name: str) -> set[str]:
        return {wheel.filename for wheel in self.store.wheels.of_project(name) if wheel.quarantined}

    def _starting_points(self, project: Project, pending: Pending | None) -> list[tuple[Line, int]]:
        """Pair each spec that watches a project with how many of its old releases it wants."""
        name = project.name
        specs = self.watchlist.specs(name)
        if not specs and name in self._private_names and project.private:
            specs = [any_release(name)]
        unknown = not (project.files or project.quarantined or self.store.wheels.of_project(name))
        if specs and unknown and name not in self._warned_of:
            log.warning("upstream has no project named %s; it stays watched", name)
            self._warned_of.add(name)
        if self.watchlist.excludes(name):
            return []
        starts = [(spec, 1) for spec in specs]
        if self.watchlist.everything and (pending or specs):
            starts.append((any_release(name), 0))  # `*` starts from now
        return starts

    def _first_baseline(
        self, project: Project, pending: Pending | None, starts: list[tuple[Line, int]]
    ) -> set[str]:
        if pending and pending.is_new:
            return set()
        if any(latest for _, latest in starts):
            return baseline_of(project, since=None)
        return baseline_of(project, since=self.store.state.get("everything.since", 0))

    def _enqueue(
        self, project: Project, starts: list[tuple[Line, int]], baseline: set[str]
    ) -> None:
        settings, excludes = self.settings, self.watchlist.excludes
        listed = [file for file in project.files if not excludes(file.name, str(file.version))]
        for target in map(self.targets.get, settings.targets):
            for line, latest in starts:
                if not line.applies_to(target):
                    continue
                limits = [line.as_dependency(), *self.watchlist.limits(target, project.name)]
                allowed = [file for file in listed if self._is_allowed(file, limits)]
                spec, count = line.requirement, latest + settings.watch.backfill
                prereleases = self.watchlist.prereleases.of(project.name)
                for file in wanted_files(allowed, spec, target, count, baseline, prereleases):
                    job = watched_job(settings, file, target.name, self._watched_index.indexes)
                    enqueue(job, file, line, settings.watch, self.store, self.index)

    def _keep_current(self, project: Project) -> None:
        """Queue the latest release of a project that boards ask for, if it has come out since."""
        settings, line = self.settings, any_release(project.name)
        if not matches(project.name, settings.on_demand.projects):
            return
        for name, newest in self.store.demand.newest_by_target(project.name).items():
            if name not in settings.served_targets:
                continue
            later = [
                file
                for file in project.files
                if file.version > Version(newest) and not file.version.is_prerelease
                if not self.watchlist.excludes(file.name, str(file.version))
            ]
            for release in releases.eligible(later, line.requirement.specifier)[:1]:
                for file in sdists_without_wheels(release, self.targets.get(name)):
                    job = watched_job(settings, file, name, Indexes())
                    enqueue(job, file, line, settings.watch, self.store, self.index)

    def _is_allowed(self, file: File, limits: Sequence[Dependency]) -> bool:
        # Versions first, since a hash that the index does not list costs a download.
        if not all(one.specifier.contains(file.version, prereleases=True) for one in limits):
            return False
        return all(self._watched_index.has_hash(file, one.hashes) for one in limits if one.hashes)


def _caught_up(project: Project, pending: Pending) -> bool:
    """Whether a page shows the change that was announced."""
    if project.serial is not None and project.serial < (pending.serial or 0):
        return False
    if project.private or project.quarantined:
        return True
    if not project.files and project.serial is None:
        return not (pending.is_new or pending.version)
    try:
        return not pending.version or bool(project.release(pending.version))
    except InvalidVersion:
        return True
