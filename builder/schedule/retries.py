"""A failure is the package's own, so it is tried again only when its cause has changed."""

import contextlib
import functools
import time
from collections.abc import Iterable

from builder import __version__, files, targets
from builder.errors import MachineError
from builder.model import Job
from builder.pipeline.workshop import Workshop
from builder.resolve import releases
from builder.store.queue import NOTICED
from builder.store.results import Store
from builder.store.rows import Build

LIMITS = {
    "timeout": "time",
    "out-of-memory": "memory",
    "disk-limit": "disk",
    "log-limit": "log",
    "process-limit": "processes",
}
FAILED = "latest AND status IN ('failed', 'unsupported')"
SUBJECTS_ASKED, SUBJECT_INTERVAL = 20, 3600


@functools.lru_cache(16)
def _file_key(path: str, modified: float) -> str:
    with open(path) as file:
        return files.key_of(file.read())


def circumstances(workshop: Workshop, job: Job, cause: str | None) -> str:
    """Everything of ours that bears on a failure with this cause."""
    if cause in (None, "requires-python", "no-sdist", "upstream-wheel"):
        return ""
    recipe, limits = workshop.recipes.for_job(job.replace(recipe=None))
    parts: list[object] = [__version__, recipe.key, workshop.settings.repairs]
    if cause in LIMITS:
        parts.append(getattr(limits, LIMITS[cause]))
    if cause == "not-reproducible":
        parts.append(workshop.settings.build_twice)
    if cause == "missing-system-package" and job.target in targets.shipped():
        release = workshop.archive(workshop.target(job.target)).root / "Release"
        with contextlib.suppress(FileNotFoundError):
            parts.append(_file_key(str(release), release.stat().st_mtime))
    return files.key_of(parts)


def requeue(store: Store, builds: Iterable[Build], priority: int = NOTICED) -> None:
    for build in builds:
        job = build.details().job.replace(recipe=None, limits=None)
        store.queue.add(job, priority, uploaded=build.finished)


def unblock(store: Store, name: str, target: str) -> None:
    """`name` can now be had, so whatever failed for want of it may work."""
    condition = (
        "latest AND status = 'failed' AND cause = 'missing-build-dependency'"
        " AND subject = ? AND target = ?"
    )
    requeue(store, store.builds_where(condition, name, target))


def requeue_changed(workshop: Workshop, store: Store) -> None:
    query = f"SELECT id, target, name, version, cause, circumstances FROM builds WHERE {FAILED}"
    for build_id, target, name, version, cause, before in store.db.all(query):
        job = Job(name=name, version=version, target=target)
        if target in workshop.settings.targets and circumstances(workshop, job, cause) != before:
            requeue(store, store.builds_where("id = ?", build_id))


def requeue_if_upstream_has_it(workshop: Workshop, store: Store) -> None:
    """Watch the requirements that block most builds, in case a usable file of them appears."""
    if time.time() - store.db.get("subjects.asked", 0) < SUBJECT_INTERVAL:
        return
    rows = store.db.all(
        f"SELECT subject, target, min(finished) FROM builds WHERE {FAILED}"
        " AND cause = 'missing-build-dependency' AND subject NOT GLOB '*[^a-z0-9-]*'"
        " GROUP BY subject, target ORDER BY count(*) DESC LIMIT ?",
        SUBJECTS_ASKED,
    )
    for name, target, failed in rows:
        with contextlib.suppress(MachineError):
            listed = workshop.upstream.project(name).files
            usable = [file for file in listed if releases.usable(file, workshop.target(target))]
            key, now = f"subject.{target}.{name}", files.key_of(sorted(f.filename for f in usable))
            later = any(file.uploaded and file.uploaded.timestamp() > failed for file in usable)
            if store.db.get(key, "" if later else now) != now:
                unblock(store, name, target)
            store.db.set(key, now)
    if rows:
        store.db.set("subjects.asked", time.time())
