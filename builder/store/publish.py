"""Stores a job's outcome: first the wheel and its record, then the rows, in one commit."""

import contextlib
import hashlib
import json
import time
from pathlib import Path

from packaging.metadata import parse_email

from builder import files
from builder.model.job import Outcome
from builder.model.record import RECORD_SUFFIX, Record
from builder.resolve.metadata import wheel_metadata
from builder.store.builds import Build
from builder.store.queue import QueuedJob
from builder.store.store import Store
from builder.store.wheels import Wheel
from builder.text import one_line
from builder.wheels import tagging


def publishing(store: Store) -> contextlib.AbstractContextManager[bool]:
    """Lock out every other change to the stored wheels."""
    return files.locked(store.root / "run" / "publish")


def finish(
    store: Store,
    claim: QueuedJob,
    outcome: Outcome,
    built: Path,
    circumstances: str,
    *,
    retry: bool,
) -> Build | None:
    """End a job. Returns None if the claim has lapsed, so that nothing happens twice."""
    with publishing(store):
        if not store.queue.claimed(claim.token):
            return None
        record, same, row = outcome.record, None, None
        if record:
            same = _same_wheel(store, record)
            if same is None:
                row = _store_files(store, record, built)
            elif not same.path.exists():
                _place_wheel(store, built, same.path, same.record())
        with store.transaction():
            if not store.queue.claimed(claim.token):
                return None
            wheel_id = None
            if same and record:
                wheel_id = same.id
                store.wheels.set_verified(same, True)
                query = "UPDATE wheels SET sdist_sha256 = ? WHERE id = ?"
                store.db.run(query, record.lock.sdist.sha256, same.id)
            elif row:
                wheel_id = store.db.insert("wheels", **claim.job.release._asdict(), **row)
            build_id = store.builds.add(outcome, claim.log, wheel_id, circumstances, time.time())
            store.queue.finish(claim, retry=retry)
    return store.builds.get(build_id)


def _same_wheel(store: Store, record: Record) -> Wheel | None:
    """Find a published wheel with these bytes. It counts only if no later one outranks it."""
    current = store.wheels.best(record.release)
    return current if current and current.untagged_sha256 == record.untagged_sha256 else None


def _place_wheel(store: Store, built: Path, path: Path, record: Record) -> None:
    if record.build_tag:
        store.inputs.keep({record.untagged_sha256: lambda: built})  # locks name the untagged file
        tagging.stamp(built, path, record.build_tag)
    else:
        files.link(built, path)
    files.sync(path)


def _store_files(store: Store, record: Record, built: Path) -> dict[str, object]:
    """Write a new wheel and its companions, and return the values of its row."""
    rivals = store.wheels.of_release(record.release)
    if rivals:
        names = [record.filename, *(wheel.filename for wheel in rivals)]
        number = max(map(tagging.build_number, names)) + 1
        filename = tagging.tagged_name(record.untagged_filename, number)
        record = record.replace(filename=filename, build_tag=number)
    path = store.root / "wheels" / record.target / record.name / record.filename
    _place_wheel(store, built, path, record)
    record = record.replace(sha256=files.sha256(path))
    metadata, text = wheel_metadata(path), record.model_dump_json(indent=1).encode()
    files.write(path.with_name(f"{path.name}.metadata"), metadata, durable=True)
    files.write(path.with_name(path.name + RECORD_SUFFIX), text, durable=True)
    files.sync(path.parent)
    stated = parse_email(metadata)[0]
    return {
        "filename": record.filename,
        "size": path.stat().st_size,
        "sha256": record.sha256,
        "untagged_sha256": record.untagged_sha256,
        "sdist_sha256": record.lock.sdist.sha256,
        "metadata_sha256": hashlib.sha256(metadata).hexdigest(),
        "record_sha256": hashlib.sha256(text).hexdigest(),
        "private": record.lock.sdist.private,
        "requires_python": one_line(stated.get("requires_python", "")) or None,
        "summary": one_line(stated.get("summary", "")) or None,
        "requires": json.dumps([one_line(r) for r in stated.get("requires_dist", [])[:500]]),
        "apt_runtime": json.dumps(record.apt_runtime),
        "published": time.time(),
        "verified": True if record.built_twice else None,
        "verified_at": time.time() if record.built_twice else 0,
    }
