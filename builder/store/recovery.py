"""Rebuilds the database from what the other files of a data directory say."""

import contextlib
import glob
import hashlib
import re
from pathlib import Path

from builder import files
from builder.errors import DamagedData
from builder.model import Job, Outcome, Record, Status, Verdict, now
from builder.model.record import RECORD_SUFFIX
from builder.resolve.metadata import wheel_metadata
from builder.store import reports
from builder.store.builds import has_private_mark
from builder.store.database import DATABASE, decoding
from builder.store.records import COMPLETE, record_files
from builder.store.store import Store
from builder.store.wheels import Wheel


def check_database(root: Path) -> None:
    """Raise DamagedData if the database is lost, unreadable, or at odds with a sound record."""
    store = Store(root)
    with contextlib.closing(store.db), decoding(store.db.path):
        store.db.check()
        for wheel in store.wheels.all():
            _check_row(store, wheel)
        for build in filter(None, map(store.builds.get, store.builds.ids())):
            if build.details().has_private_inputs and not build.private:
                raise DamagedData(store.db.path, f"is damaged (it is wrong about {build.log})")
        with store.transaction():  # a change between two reads would look like damage
            for name in store.decisions.names():
                if not store.decisions.is_sound(name):
                    raise DamagedData(store.db.path, f"is damaged (it is wrong about {name})")
        store.queue.everything()
        store.inputs.check()
        store.state.check()
        store.watch.check()
        reports.overview(store)


def _check_row(store: Store, wheel: Wheel) -> None:
    """Of a record, the database's copy of it, and its row, two that agree outvote the third."""
    copy = store.records.copy(wheel)
    record = Record.model_validate_json(copy) if copy else None
    sound = not copy or (
        hashlib.sha256(copy).hexdigest() == wheel.record_sha256
        and record is not None
        and wheel.agrees_with(record)
    )
    if sound and files.is_intact(wheel.path, wheel.sha256):
        found = wheel_metadata(wheel.path)
        stated = wheel.size, wheel.metadata_sha256
        sound = stated == (wheel.path.stat().st_size, hashlib.sha256(found).hexdigest())
    if not sound:
        raise DamagedData(store.db.path, f"is damaged (it is wrong about {wheel.filename})")
    store.builds.that_made(wheel)


def rebuild_database(root: Path) -> None:
    """Set the old database aside, and make a new one. Only past failures and the queue are lost."""
    path, stamp = root / DATABASE, now().strftime("%Y%m%dT%H%M%S")
    with files.locked(root / "run" / "publish"):
        for old in (path, *(path.with_name(DATABASE + suffix) for suffix in ("-wal", "-shm"))):
            if old.is_file() and old.stat().st_size:
                old.rename(old.with_name(f"{old.name}.damaged-{stamp}"))
            files.remove(old)
        store = Store(root, recovering=True)
        with contextlib.closing(store.db), store.transaction():
            store.inputs.adopt_files()
            found = filter(None, map(sound_record, record_files(root)))
            for record in sorted(found, key=lambda one: (one.build_tag or 0, one.built.at)):
                if not _was_removed(store, record):
                    adopt(store, record)
            for name in store.decisions.names():
                store.decisions.restore(name)
            store.privacy.sort_unsorted()
            store.state.set(COMPLETE, True)


def sound_record(path: Path) -> Record | None:
    """Read a record file, if it is in its place and the wheel beside it has its hash."""
    try:
        record = Record.model_validate_json(path.read_bytes())
    except (OSError, ValueError):
        return None
    in_place = path.parts[-3:] == (record.target, record.name, record.filename + RECORD_SUFFIX)
    whole = files.is_intact(path.with_name(record.filename), record.sha256)
    return record if in_place and whole else None


def adopt(store: Store, record: Record) -> None:
    """Enter a stored wheel that the database does not know, and the build that made it."""
    sdist, release = record.lock.sdist, record.release
    job = Job(**release._asdict(), upstream_sha256=sdist.sha256)
    job = job.replace(sdist=sdist) if sdist.private else job
    outcome = Outcome(job=job, verdict=Verdict(status=Status.BUILT), lock=record.lock)
    published = record.built.at.timestamp()
    with store.transaction():
        wheel = store.wheels.add(record, published)
        store.records.take_copy(wheel)
        log = _log_of(store.root, record)
        store.builds.add(outcome, log, wheel.id, "", published, private=record.private)
        if record.private is not None:  # else `sort_unsorted` will say
            store.inputs.offer(record.digests, private=record.private)


def _was_removed(store: Store, record: Record) -> bool:
    """Whether these are the files of a removal that was cut short."""
    saved = store.decisions.saved(record.name)
    removed = {(one.target, one.filename) for one in saved.removals} if saved else set()
    return (record.target, record.filename) in removed


def _log_of(root: Path, record: Record) -> str:
    """Find a wheel's log. Where its record does not say, take none that could be a private one."""
    folder, name = f"logs/{record.target}/{record.name}", record.log
    if name is None:
        logs = (root / folder).glob(f"{glob.escape(record.version)}-????????.log")
        ending = re.compile(rb"result for \S+ \S+: built\n")
        built = [path for path in logs if files.contains(path, ending)]
        built = [path for path in built if not has_private_mark(path)]
        name = built[0].name if len(built) == 1 else f"{record.version}-lost.log"
    return f"{folder}/{name}"
