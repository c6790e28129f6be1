"""Polls upstream. What is wanted, less what has been tried, goes on the queue."""

import json
import logging
import math
import re
import sqlite3
import time
from collections.abc import Iterable

from packaging.requirements import Requirement
from packaging.version import InvalidVersion, Version

from builder import files, targets
from builder.errors import Interrupted, MachineError, UsageError
from builder.pipeline.plan import job_for
from builder.resolve import releases
from builder.schedule import retries
from builder.schedule.coordinator import Coordinator
from builder.schedule.watchlist import Watchlist
from builder.store.queue import key_of
from builder.upstream import listing
from builder.upstream.cache import in_parallel
from builder.upstream.pages import File, Project

PENDING_PER_POLL = 5000
PATIENCE = 86400  # seconds to wait for a stale page to catch up
UNWATCHED_PER_POLL, UNWATCHED_INTERVAL = 20, 3600
VANISHED = "no longer listed upstream"
log = logging.getLogger("builder")


class Watcher:
    def __init__(self, coordinator: Coordinator) -> None:
        self.coordinator, self.settings = coordinator, coordinator.settings
        self.store, self.db = coordinator.store, coordinator.store.db
        self.memory = coordinator.private.memory
        self.upstream = coordinator.workshop.upstream
        self.list = Watchlist(self.settings.watch)
        self.problems: list[str] = []  # of the latest poll
        self.yanks: list[str] = []
        self._private_listed: set[str] = set()
        self._unknown: set[str] = set()
        # Serials of one index mean nothing on another.
        if self.db.get("upstream", self.upstream.url) != self.upstream.url:
            self.memory.forget_serials()
        self.db.set("upstream", self.upstream.url)
        retries.requeue_changed(coordinator.workshop, self.store)

    def poll(self) -> None:
        self.problems, self.yanks = [], []
        names: dict[str, sqlite3.Row | None] = {}
        for step in (self._reread_list, self._private, self._root, self._feed):
            try:
                names |= dict.fromkeys(step())
            except Interrupted:
                raise
            except (MachineError, UsageError) as error:
                self.problems.append(error.message)
        # Projects that were built on request have yanks to mirror too.
        names |= dict.fromkeys(
            self.memory.longest_unchecked(UNWATCHED_PER_POLL, UNWATCHED_INTERVAL)
        )
        names |= {row["name"]: row for row in self.memory.pending(PENDING_PER_POLL)}
        in_parallel(lambda item: self._look_at(*item), names.items())
        retries.requeue_if_upstream_has_it(self.coordinator.workshop, self.store)
        self.coordinator.site.refresh()
        if not self.problems:
            self.db.set("last_poll", time.time())

    def _reread_list(self) -> Iterable[str]:
        try:
            self.list = Watchlist(self.settings.watch)
        except UsageError as error:  # a file is being edited; the last good list stands
            self.problems.append(error.message)
        return self.list.named

    def _private(self) -> Iterable[str]:
        for file in self.coordinator.private.scan():
            for target in self.settings.targets:
                retries.unblock(self.store, file.name, target)
        self._private_listed |= set(self.memory.private_names())
        if url := self.upstream.private_url:
            found = listing.read_root(self.upstream.http, url, None, None, re.compile(""))
            for name in found.matching if found else ():
                self.memory.mark_private(name)
                self._private_listed.add(name)
        return self._private_listed

    def _root(self) -> Iterable[str]:
        watching, db = self.list, self.db
        if not (watching.everything or watching.globs):
            return ()
        if watching.everything and db.get("everything.since") is None:
            db.set("everything.since", time.time())
        # A change of globs or targets needs the whole list once more.
        rules = files.key_of(watching.globs, self.settings.targets, self.settings.watch.backfill)
        same = db.get("root.rules") == rules
        etag, snapshot = db.get("root.etag") if same else None, db.get("root.snapshot")
        found = listing.read_root(
            self.upstream.http, self.upstream.url, etag, snapshot, watching.pattern
        )
        if found:
            if found.snapshot and not found.has_serials and watching.everything and not same:
                log.warning(
                    "upstream's list has no serials, so `*` sees only its feed and new names"
                )
            with db.transaction():
                for name, serial, is_new in found.changed:
                    if (watching.everything or watching.specs(name)) and not watching.excludes(
                        name
                    ):
                        self.memory.expect(name, serial, None, is_new)
                for name in () if same else found.matching:
                    self.memory.expect(name, None, None, False)
                db.set("root.unnumbered", json.dumps([] if found.has_serials else found.matching))
                db.set("root.snapshot", found.snapshot)
                db.set("root.etag", found.etag)
                db.set("root.rules", rules)
        return list(json.loads(db.get("root.unnumbered", "[]")))

    def _feed(self) -> Iterable[str]:
        """The root is complete but up to half an hour late; the feed is prompt."""
        if not (self.list.everything or self.list.globs):
            return ()
        items = listing.read_feed(self.upstream.http, self.upstream.url)
        if items is not None:
            before = self.db.get("root.feed")
            seen = set(items if before is None else map(tuple, json.loads(before)))
            with self.db.transaction():
                for name, version in set(items) - seen:
                    if (self.list.everything or self.list.specs(name)) and not self.list.excludes(
                        name
                    ):
                        self.memory.expect(name, None, version, False)
                self.db.set("root.feed", json.dumps(items))
        return ()

    def _look_at(self, name: str, pending: sqlite3.Row | None) -> None:
        try:
            if self.upstream.http.stopping.is_set():
                raise Interrupted
            project = self.upstream.project(name, fresh=True)
            serial, baseline = self.memory.project(name)
            numbered = project.serial is not None
            if numbered and (project.serial or 0) < (serial or 0):
                return  # an older copy than one already seen
            current = pending is None or _caught_up(project, pending)
            if current or time.time() - (pending["noticed"] if pending else 0) > PATIENCE:
                self._take_in(project, baseline, pending)
                current = True
            if pending:
                self.memory.tried(name, settled=current)
        except Interrupted:
            raise
        except (MachineError, UsageError) as error:
            self.problems.append(error.message)
            self.memory.tried(name, settled=False)

    def _take_in(
        self, project: Project, baseline: set[str] | None, pending: sqlite3.Row | None
    ) -> None:
        name = project.name
        specs = self.list.specs(name) or (
            [Requirement(name)] if name in self._private_listed else []
        )
        from_now = self.list.everything and (pending is not None or bool(specs))
        watched = (specs or from_now) and not self.list.excludes(name)
        if watched and baseline is None:
            baseline = self._baseline(project, pending, named=bool(specs))
        if specs and not project.files and not self.store.wheels(name):
            if name not in self._unknown:
                log.warning("upstream has no project named %s; it stays watched", name)
            self._unknown.add(name)
        self._mirror_yanks(project)
        for target in self.settings.targets if watched else ():
            starts = [(spec, 1) for spec in specs] + [(Requirement(name), 0)] * from_now
            for spec, latest in starts:
                for file in self._wanted(project, spec, target, latest, baseline or set()):
                    self._enqueue(file, target, spec)
        self.memory.saw(name, project.serial, baseline)
        self.coordinator.wake.set()

    def _baseline(self, project: Project, pending: sqlite3.Row | None, *, named: bool) -> set[str]:
        """The releases that count as old."""
        listed = [file for file in project.files if file.url]
        if pending and pending["is_new"]:
            return set()
        since = math.inf if named else self.db.get("everything.since", 0)
        new = [file for file in listed if file.uploaded and file.uploaded.timestamp() >= since]
        sdists = [file for file in listed if file.is_sdist]
        if sdists and not (new or named):  # the dates do not say what changed: take the last sdist
            new = [
                max(sdists, key=lambda f: (f.uploaded.timestamp() if f.uploaded else 0, f.version))
            ]
        return set(map(_mark, listed)) - set(map(_mark, new))

    def _wanted(
        self, project: Project, spec: Requirement, name: str, latest: int, baseline: set[str]
    ) -> list[File]:
        target = self.coordinator.workshop.target(name)
        if not targets.applies(spec.marker, target):
            return []
        listed = [f for f in project.files if not self.list.excludes(f.name, str(f.version))]
        # A release with only a wheel is no job, but what it needs at run time may be.
        relevant = [f for f in listed if f.is_sdist or releases.usable(f, target)]
        every = releases.eligible(relevant, spec.specifier)
        usable = releases.eligible(
            [f for f in relevant if releases.usable(f, target)], spec.specifier
        )
        count = latest + self.settings.watch.backfill

        def source(release: list[File]) -> File:
            return releases.best_sdist(release) or release[0]

        new = (file for file in map(source, every) if _mark(file) not in baseline)
        return [*map(source, (usable or every)[:count]), *new]

    def _enqueue(self, file: File, target: str, spec: Requirement) -> None:
        watch = self.settings.watch
        if watch.with_deps:
            extras = f"[{','.join(sorted(spec.extras))}]" if spec.extras else ""
            self.memory.want_closure(target, f"{file.name}{extras}=={file.version}")
        if not file.is_sdist:
            return
        job = job_for(file, target).replace(
            skip_upstream_wheel=watch.skip_upstream_wheels, accel=self.settings.accel
        )
        key = key_of(job)
        with self.db.transaction():
            row, build = self.store.queue.row(key), self.store.latest(key)
            if (row and row["durable"]) or self.store.wheel_for(key, job.sdist_sha256):
                return
            again = build is None or (
                (build.status == "error" and build.cause != "worker-lost")
                or build.cause == "no-sdist"
                or (build.status == "skipped" and not watch.skip_upstream_wheels)
                or (job.sdist and build.details().job.sdist != job.sdist)
            )
            if again:
                self.store.queue.add(
                    job, uploaded=file.uploaded.timestamp() if file.uploaded else None
                )

    def _mirror_yanks(self, project: Project) -> None:
        for wheel in self.store.wheels(project.name):
            ours = wheel.yanked is not None and wheel.yanked_by == "user"
            listed = project.release(wheel.version)
            from_index = any(file.url for file in project.files) or not wheel.private
            if ours or wheel.private != project.private or not from_index:
                continue
            if not listed and project.serial is None and wheel.yanked is None:
                # With no serial to show that the page is current, ask once more.
                listed = self.upstream.project(project.name, fresh=True).release(wheel.version)
            source = releases.best_sdist(listed) or next(iter(listed), None)
            reason = source.yanked if source else VANISHED
            if (reason is None) != (wheel.yanked is None):
                self.store.set_yanked(wheel, reason, "upstream")
                self.yanks.append(f"{'unyanked' if reason is None else 'yanked'} {wheel.filename}")
                log.info("%s (%s), as upstream did", self.yanks[-1], wheel.target)


def _mark(file: File) -> str:
    """An sdist that is added to an old release of wheels is news."""
    return f"{file.version}" if file.is_sdist else f"{file.version} wheel"


def _caught_up(project: Project, pending: sqlite3.Row) -> bool:
    if project.serial is not None and project.serial < (pending["serial"] or 0):
        return False
    if not project.files and project.serial is None:
        return project.private or not (pending["is_new"] or pending["version"])
    try:
        return (
            project.private
            or not pending["version"]
            or bool(project.release(Version(pending["version"])))
        )
    except InvalidVersion:
        return True
