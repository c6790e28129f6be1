"""Read-only summaries, for the commands, the home page and the metrics."""

import time

from pydantic import Field

from builder.errors import DamagedData
from builder.model import Cause, Model, Result, Status, Tested, Verdict
from builder.store.builds import Build
from builder.store.database import visible_rows
from builder.store.store import Store
from builder.store.usage import Summary
from builder.store.wheels import Wheel
from builder.store.workers import WorkerStatus

_UNBUILT = "latest AND status IN ('failed', 'unsupported', 'error')"


class Tally(Model):
    """How many builds ended one way, within a `group`: a target or a day."""

    group: str
    status: Status
    cause: Cause | None
    count: int


class JobLine(Model):
    name: str
    version: str
    target: str
    state: str
    worker: str | None


class BuildLine(Model):
    id: int
    name: str
    version: str
    target: str
    status: Status
    cause: Cause | None
    detail: str | None
    finished: float
    seconds: float
    tested: Tested | None
    incomplete: bool
    private: bool


class Overview(Model):
    wheels: int
    tested: dict[Tested, int]
    results: dict[Status, int]
    paused: str | None
    last_poll: float | None
    queue: dict[str, int]
    jobs: list[JobLine]
    workers: list[WorkerStatus]
    recent: list[BuildLine]
    boards: Summary


class FailureGroup(Model):
    status: Status
    cause: Cause
    count: int
    releases: list[str] = Field(default_factory=list)  # the latest few


class MissingThing(Model):
    subject: str
    cause: Cause
    count: int


def result(store: Store, build: Build, wheel: Wheel | None = None) -> Result:
    """Describe a build as `builder build` shows it."""
    common = Result(
        name=build.name,
        version=build.version,
        target=build.target,
        status=build.status,
        cause=build.cause,
        detail=build.detail,
        private=build.private,
        log=build.log_path if build.log_path.exists() else None,
    )
    wheel = wheel or store.wheels.get(build.wheel)
    if wheel is None:
        outcome = build.details()
        attempted = outcome.lock.recipe.apt if outcome.lock else ()
        return common.replace(apt_build=attempted, remedy=outcome.verdict.remedy)
    try:
        record = store.records.read(wheel)
    except DamagedData as error:
        return Result.without_build(build.name, build.version, build.target, Verdict.of(error))
    return common.replace(
        wheel=wheel.path,
        sha256=wheel.sha256,
        record=wheel.record_path,
        apt_build=record.apt_build,
        apt_runtime=tuple(wheel.apt_runtime),
        tested=record.tested,
        incomplete=record.is_incomplete,
        warnings=record.all_warnings,
        private=wheel.private,
    )


def latest_by_target(store: Store) -> list[Tally]:
    """Count the releases of each target by how their latest builds ended."""
    return store.db.models(
        Tally,
        'SELECT target AS "group", status, cause, count(*) AS count FROM builds WHERE latest'
        " GROUP BY status, cause, target",
    )


def by_day(store: Store, days: int, *, public: bool) -> list[Tally]:
    return store.db.models(
        Tally,
        "SELECT date(finished, 'unixepoch') AS \"group\", status, cause, count(*) AS count"
        f" FROM builds WHERE finished >= ? AND {visible_rows(public)} GROUP BY 1, status, cause",
        (time.time() // 86400 - days + 1) * 86400,
    )


def builds_by_status(store: Store) -> dict[str, int]:
    """Count every build that has ever ended."""
    return store.db.pairs("SELECT status, count(*) FROM builds GROUP BY status")


def next_jobs(store: Store, *, public: bool) -> list[JobLine]:
    return store.db.models(
        JobLine,
        f"SELECT name, version, target, state, worker FROM queue WHERE {visible_rows(public)}"
        " ORDER BY state != 'running', priority, uploaded DESC, id LIMIT 20",
    )


def overview(store: Store, *, public: bool = False) -> Overview:
    """Sum up. If `public`, nothing private is named, or counted among the wheels and the queue."""
    totals = dict.fromkeys(Status, 0)
    for tally in latest_by_target(store):
        totals[tally.status] += tally.count
    by_tested = store.db.pairs("SELECT tested, count(*) FROM wheels GROUP BY tested")
    return Overview(
        wheels=sum(store.wheels.count_by_target(public=public).values()),
        tested={level: by_tested.get(level, 0) for level in Tested},
        results=totals,
        paused=store.state.get("paused"),
        last_poll=store.state.get("last_poll"),
        queue=store.queue.counts(public=public),
        jobs=next_jobs(store, public=public),
        boards=store.usage.summary(public=public),
        workers=store.workers.present(public=public),
        recent=store.db.models(
            BuildLine,
            "SELECT id, name, version, target, status, cause, detail, finished, seconds,"
            " private IS NOT 0 AS private,"
            " (SELECT tested FROM wheels WHERE wheels.id = builds.wheel) AS tested,"
            " EXISTS (SELECT 1 FROM wheels WHERE wheels.id = builds.wheel AND incomplete)"
            " AS incomplete"
            f" FROM builds WHERE +{visible_rows(public)} ORDER BY id DESC LIMIT 20",
        ),
    )


def failures(store: Store) -> list[FailureGroup]:
    """Group the releases that are not built by cause, the most common first."""
    groups = store.db.models(
        FailureGroup,
        f"SELECT status, cause, count(*) AS count FROM builds WHERE {_UNBUILT}"
        " GROUP BY status, cause ORDER BY count DESC, cause",
    )
    latest_few = (
        "SELECT name || '==' || version || ' (' || target || ')' FROM builds"
        " WHERE latest AND status = ? AND cause = ? ORDER BY id DESC LIMIT 5"
    )
    return [g.replace(releases=store.db.column(latest_few, g.status, g.cause)) for g in groups]


def missing_things(store: Store) -> list[MissingThing]:
    """List the requirements and system packages whose absence fails the most builds."""
    return store.db.models(
        MissingThing,
        f"SELECT subject, cause, count(*) AS count FROM builds WHERE {_UNBUILT}"
        " AND subject NOT NULL AND cause IN (?, ?)"
        " GROUP BY subject, cause ORDER BY count DESC, subject LIMIT 10",
        *(Cause.MISSING_BUILD_DEPENDENCY, Cause.MISSING_SYSTEM_PACKAGE),
    )
