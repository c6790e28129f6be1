"""Every finished build, and its log."""

import re
import zlib
from pathlib import Path
from typing import Annotated, NamedTuple

from pydantic import Field

from builder import files
from builder.errors import DamagedData
from builder.model import Cause, Job, Model, Outcome, Release, Status
from builder.model.fields import Name, TargetName, VersionText
from builder.model.job import PRIVATE_MARK
from builder.store.database import DATABASE, IS_RELEASE, Database, Private, decoding, visible_rows
from builder.store.stale import Page, StalePages
from builder.store.wheels import Wheel

_FAILED = "latest AND status IN ('failed', 'unsupported')"

_PRIVATE_MARK = re.compile(re.escape(PRIVATE_MARK).encode())


def has_private_mark(log: Path) -> bool:
    return files.contains(log, _PRIVATE_MARK)


class Build(Model):
    """How one job ended."""

    root: Path
    id: int
    target: TargetName
    name: Name
    version: VersionText
    status: Status
    cause: Cause | None
    detail: str | None
    subject: str | None
    finished: Annotated[float, Field(ge=0, lt=1e11)]
    seconds: float
    log: Annotated[str, Field(pattern=r"^logs/[!-~]+$")]
    wheel: int | None
    settings_key: str
    outcome: bytes
    private: Private

    @property
    def release(self) -> Release:
        return Release(self.target, self.name, self.version)

    @property
    def log_path(self) -> Path:
        return self.root / self.log

    def details(self) -> Outcome:
        with decoding(self.root / DATABASE):
            return Outcome.model_validate_json(zlib.decompress(self.outcome))

    def would_repeat(self, job: Job) -> bool:
        """Whether a job for an sdist that has no wheel is bound to end as this build did."""
        if self.cause in (None, Cause.NO_SDIST, Cause.QUARANTINED):
            return False
        if self.status == Status.ERROR and self.cause != Cause.WORKER_LOST:
            return False
        if self.status == Status.SKIPPED and not job.skip_upstream_wheel:
            return False
        return job.has_same_sdist(self.details().job)


class Failure(NamedTuple):
    """The little of a failed build that decides whether to try it again."""

    id: int
    release: Release
    cause: Cause
    settings_key: str


class Blocker(NamedTuple):
    """A requirement for want of which builds have failed."""

    name: str
    target: str
    since: float


class Builds:
    def __init__(self, root: Path, db: Database, stale: StalePages) -> None:
        self._root, self._db, self._stale = root, db, stale

    def _where(self, condition: str, *values: object) -> list[Build]:
        query = f"SELECT * FROM builds WHERE {condition}"
        return self._db.models(Build, query, *values, root=self._root)

    def _one(self, condition: str, *values: object) -> Build | None:
        return next(iter(self._where(f"{condition} LIMIT 1", *values)), None)

    def add(
        self,
        outcome: Outcome,
        log: str,
        wheel_id: int | None,
        settings_key: str,
        finished: float,
        *,
        private: bool | None,
    ) -> int:
        """Record an outcome as the latest of its release."""
        release = outcome.job.release
        with self._db.transaction():
            self._db.run(f"UPDATE builds SET latest = 0 WHERE {IS_RELEASE} AND latest", *release)
            build_id = self._db.insert(
                "builds",
                **release._asdict(),
                **outcome.verdict.model_dump(include={"status", "cause", "detail", "subject"}),
                finished=finished,
                seconds=outcome.seconds,
                latest=True,
                private=private,
                log=log,
                wheel=wheel_id,
                settings_key=settings_key,
                outcome=zlib.compress(outcome.model_dump_json(exclude={"record"}).encode(), 1),
            )
            self._stale.mark(Page.BUILD, build_id)
            self._stale.mark(Page.PROJECT, release.name)
            self._stale.mark(Page.ROOT)
        return build_id

    def get(self, build_id: int) -> Build | None:
        return self._one("id = ?", build_id)

    def ids(self) -> list[int]:
        return self._db.column("SELECT id FROM builds")

    def last_id(self) -> int:
        """Every later build gets a higher id than this."""
        return int(self._db.value("SELECT coalesce(max(id), 0) FROM builds"))

    def private_ones(self) -> list[Build]:
        return self._where("private IS NOT 0 ORDER BY id")

    def project_names(self, *, public: bool = False) -> list[str]:
        query = f"SELECT DISTINCT name FROM builds WHERE {visible_rows(public)} ORDER BY name"
        return self._db.column(query)

    def is_own_project(self, name: str) -> bool:
        """Whether a name was built from a private sdist, with or without a wheel.

        If upstream's project has been built too, that sdist is only a patched copy of it.
        """
        if self._one("name = ? AND private = 0", name):
            return False
        outcomes = (build.details() for build in self._where("name = ? ORDER BY id DESC", name))
        return any(
            one.job.has_private_sdist or (one.lock and one.lock.sdist.private) for one in outcomes
        )

    def of_project(self, name: str) -> list[Build]:
        return self._where("name = ? ORDER BY id", name)

    def latest(self, release: Release) -> Build | None:
        return self._one(f"{IS_RELEASE} AND latest", *release)

    def latest_of_project(self, name: str, *, public: bool = False) -> list[Build]:
        """List the latest build of each of a project's releases, the most recent last."""
        latest = f"SELECT max(id) FROM builds WHERE name = ? AND {visible_rows(public)}"
        return self._where(f"id IN ({latest} GROUP BY target, version) ORDER BY id", name)

    def latest_with_cause(self, cause: str) -> list[Build]:
        return self._where("latest AND cause = ? ORDER BY id", cause)

    def latest_after(self, build_id: int) -> list[Build]:
        return self._where("id > ? AND latest ORDER BY id", build_id)

    def that_made(self, wheel: Wheel) -> Build:
        build = self._one("name = ? AND wheel = ? ORDER BY id", wheel.name, wheel.id)
        if build is None:
            raise DamagedData(self._db.path, f"is damaged (it has no build of {wheel.filename})")
        return build

    def settings_keys_of(self, wheel: Wheel) -> set[str]:
        """The key of each build that gave this wheel. An empty one is not known."""
        query = "SELECT settings_key FROM builds WHERE name = ? AND wheel = ?"
        return set(self._db.column(query, wheel.name, wheel.id))

    def delete(self, build: Build) -> None:
        """Delete a build's row. The one before it becomes the latest of its release."""
        self._db.run("DELETE FROM builds WHERE id = ?", build.id)
        last = f"SELECT max(id) FROM builds WHERE {IS_RELEASE}"
        self._db.run(f"UPDATE builds SET latest = 1 WHERE id = ({last})", *build.release)
        self._stale.mark(Page.BUILD, build.id)
        self._stale.mark(Page.PROJECT, build.name)
        self._stale.mark(Page.ROOT)

    def previous(self, release: Release, up_to_id: int) -> Build | None:
        """Find how a release had last ended by then, leaving our own errors out."""
        condition = f"{IS_RELEASE} AND id <= ? AND status != 'error' ORDER BY id DESC"
        return self._one(condition, *release, up_to_id)

    def previous_of_project(self, build: Build, up_to_id: int) -> Build | None:
        """Find how any release of a build's project had last been built by then, on its target."""
        return self._one(
            "name = ? AND target = ? AND id <= ? AND status NOT IN ('error', 'skipped')"
            " ORDER BY id DESC",
            *(build.name, build.target, up_to_id),
        )

    def for_feed(self, count: int, *, public: bool) -> list[Build]:
        """List the last builds, and the last failures that still stand, the newest first."""
        newest = f"+{visible_rows(public)} ORDER BY id DESC LIMIT ?"  # + keeps SQLite off an index
        recent = self._where(f"status != 'skipped' AND {newest}", count)
        last_failed = f"SELECT id FROM builds WHERE {_FAILED} AND {newest}"
        found = {one.id: one for one in (*recent, *self._where(f"id IN ({last_failed})", count))}
        return [found[build_id] for build_id in sorted(found, reverse=True)]

    def failures(self) -> list[Failure]:
        query = f"SELECT id, target, name, version, cause, settings_key FROM builds WHERE {_FAILED}"
        return [
            Failure(build_id, Release(target, name, version), cause, settings_key)
            for build_id, target, name, version, cause, settings_key in self._db.all(query)
        ]

    def blocked_by(self, name: str, target: str) -> list[Build]:
        """List the builds that failed for want of this requirement."""
        return self._where(
            "latest AND status = 'failed' AND cause = ? AND subject = ? AND target = ?",
            *(Cause.MISSING_BUILD_DEPENDENCY, name, target),
        )

    def blockers(self, count: int) -> list[Blocker]:
        """List the projects whose absence fails the most builds."""
        rows = self._db.all(
            f"SELECT subject, target, min(finished) FROM builds WHERE {_FAILED}"
            " AND cause = ? AND subject NOT GLOB '*[^a-z0-9-]*'"
            " GROUP BY subject, target ORDER BY count(*) DESC LIMIT ?",
            *(Cause.MISSING_BUILD_DEPENDENCY, count),
        )
        return [Blocker(*row) for row in rows]

    def trim_logs(self, limit: int) -> int:
        """Drop the oldest logs down to `limit` bytes, and return the bytes freed."""
        paths = [(path.stat(), path) for path in self._root.glob("logs/*/*/*.log")]
        query = "SELECT log FROM queue WHERE state IN ('running', 'waiting')"
        still_written = set(self._db.column(query))
        total, freed = sum(status.st_size for status, _ in paths), 0
        for status, path in sorted(paths, key=lambda pair: pair[0].st_mtime):
            name = str(path.relative_to(self._root))
            if total - freed > limit and name not in still_written:
                for build in self._where("name = ? AND log = ?", path.parent.name, name):
                    self._stale.mark(Page.BUILD, build.id)
                path.unlink(missing_ok=True)
                freed += status.st_size
        return freed
