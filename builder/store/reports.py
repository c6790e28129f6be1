"""Read-only summaries, for `builder status`, the home page and the metrics."""

import json
import time
from typing import Any

from builder.store.results import Store
from builder.store.rows import Build, Wheel

WORKER_SILENCE = 30  # seconds after which a worker counts as gone


def result(store: Store, build: Build, wheel: Wheel | None = None) -> dict[str, Any]:
    """A build as `builder build --json` prints it."""
    wheel = wheel or store.wheel_of(build)
    record = wheel.record() if wheel and wheel.record_path.exists() else None
    outcome = None if record else build.details()
    attempted = outcome.lock.recipe.apt if outcome and outcome.lock else ()
    return {
        "name": build.name,
        "version": build.version,
        "target": build.target,
        "status": build.status,
        "cause": build.cause,
        "detail": build.detail,
        "wheel": wheel and str(wheel.path),
        "sha256": wheel and wheel.sha256,
        "log": str(build.log_path) if build.log_path.exists() else None,
        "record": wheel and str(wheel.record_path),
        "apt_build": list(record.apt_build if record else attempted),
        "apt_runtime": wheel.apt_runtime if wheel else [],
        "remedy": outcome and outcome.verdict.remedy,
        "warnings": list(record.warnings) if record else [],
    }


def _dicts(store: Store, sql: str, *values: object) -> list[dict[str, Any]]:
    return [dict(row) for row in store.db.all(sql, *values)]


def workers(store: Store) -> list[dict[str, Any]]:
    running = store.queue.running()
    query = "SELECT * FROM workers WHERE heard > ? ORDER BY name"
    return [
        {
            "name": worker["name"],
            "targets": json.loads(worker["targets"]),
            "jobs": [str(claim.job) for claim, row in running if row["worker"] == worker["name"]],
        }
        for worker in store.db.all(query, time.time() - WORKER_SILENCE)
    ]


def results_by_status(store: Store) -> list[dict[str, Any]]:
    return _dicts(
        store,
        "SELECT target, status, cause, count(*) AS count FROM builds WHERE latest"
        " GROUP BY status, cause, target",
    )


def overview(store: Store) -> dict[str, Any]:
    totals = dict.fromkeys(("built", "failed", "unsupported", "skipped", "error"), 0)
    for row in results_by_status(store):
        totals[row["status"]] += row["count"]
    columns = "name, version, target, state, worker"
    return {
        "wheels": store.db.value("SELECT count(*) FROM wheels"),
        "results": totals,
        "paused": store.db.get("paused"),
        "last_poll": store.db.get("last_poll"),
        "queue": store.queue.counts(),
        "jobs": _dicts(
            store,
            f"SELECT {columns} FROM queue"
            " ORDER BY state != 'running', priority, uploaded DESC, id LIMIT 20",
        ),
        "workers": workers(store),
        "recent": _dicts(
            store,
            "SELECT id, name, version, target, status, cause, detail, finished, seconds"
            " FROM builds ORDER BY id DESC LIMIT 20",
        ),
    }


def failures(store: Store) -> dict[str, Any]:
    bad = "latest AND status IN ('failed', 'unsupported', 'error')"
    groups = _dicts(
        store,
        f"SELECT status, cause, count(*) AS count FROM builds WHERE {bad}"
        " GROUP BY status, cause ORDER BY count DESC, cause",
    )
    for group in groups:
        group["releases"] = store.db.column(
            "SELECT name || '==' || version || ' (' || target || ')' FROM builds"
            " WHERE latest AND status = ? AND cause = ? ORDER BY id DESC LIMIT 5",
            *(group["status"], group["cause"]),
        )
    blockers = _dicts(
        store,
        f"SELECT subject, cause, count(*) AS count FROM builds WHERE {bad} AND subject NOT NULL"
        " AND cause IN ('missing-build-dependency', 'missing-system-package')"
        " GROUP BY subject, cause ORDER BY count DESC, subject LIMIT 10",
    )
    return {"failures": groups, "blockers": blockers}


def by_day(store: Store, days: int) -> list[dict[str, Any]]:
    return _dicts(
        store,
        "SELECT date(finished, 'unixepoch') AS day, status, cause, count(*) AS count FROM builds"
        " WHERE finished >= ? GROUP BY day, status, cause",
        (time.time() // 86400 - days + 1) * 86400,
    )
