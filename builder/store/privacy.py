"""Works out who may see the rows that do not say: those of records and databases before 0.2."""

import contextlib
import json
import re

from builder import files
from builder.errors import DamagedData
from builder.model import Lock, Record
from builder.model.record import IN_DOUBT
from builder.store.builds import Build, Builds, has_private_mark
from builder.store.database import Database
from builder.store.kept_inputs import KeptInputs
from builder.store.records import Records
from builder.store.wheels import Wheel, Wheels


class Privacy:
    """Whatever cannot be read, or is in doubt, counts as private."""

    def __init__(
        self, db: Database, wheels: Wheels, records: Records, builds: Builds, inputs: KeptInputs
    ) -> None:
        self._db, self._wheels, self._records = db, wheels, records
        self._builds, self._inputs = builds, inputs

    def sort_unsorted(self) -> None:
        """Fill in each `private` that is NULL, and offer the inputs of those wheels accordingly."""
        db = self._db
        names = set(db.column("SELECT name FROM projects WHERE private"))
        mention = self._mention_of_private_wheels(names)
        for wheel_id in db.column("SELECT id FROM wheels WHERE private IS NULL"):
            if wheel := self._wheels.get(wheel_id):
                self._sort_wheel(wheel, names, mention)
        for build_id in db.column("SELECT id FROM builds WHERE private IS NULL"):
            if build := self._builds.get(build_id):
                private = self._is_private_build(build, names, mention)
                db.run("UPDATE builds SET private = ? WHERE id = ?", private, build.id)
        for row in db.all("SELECT id, name, job FROM queue WHERE private IS NULL"):
            job = json.loads(row["job"])
            job["from_private_index"] = row["name"] in names
            private = row["name"] in names or bool(job.get("sdist"))
            query = "UPDATE queue SET private = ?, job = ? WHERE id = ?"
            db.run(query, private, json.dumps(job), row["id"])

    def _mention_of_private_wheels(self, names: set[str]) -> re.Pattern[bytes]:
        """Match the line of a log that says that a private wheel was installed for a test."""
        own = self._db.column("SELECT filename FROM wheels WHERE private_sdist")
        starts = [name.replace("-", "[-_.]+") + r"-\d" for name in sorted(names)]
        starts += [re.escape("-".join(filename.split("-")[:2]) + "-") for filename in own]
        return re.compile(f"(?i)testing with (.* )?({'|'.join(starts) or '(?!)'})".encode())

    def _sort_wheel(self, wheel: Wheel, names: set[str], mention: re.Pattern[bytes]) -> None:
        record = self._records.any_copy(wheel)
        private = record is None or record.lock.is_private
        if record and not private and _is_in_doubt(record, names, mention):
            # Nothing else would say so if the database were lost.
            self._records.replace(wheel, record.replace(private=True, private_causes=(IN_DOUBT,)))
            private = True
        self._db.run("UPDATE wheels SET private = ? WHERE id = ?", private, wheel.id)
        if record:
            self._inputs.offer(record.digests, private=private)

    def _is_private_build(self, build: Build, names: set[str], mention: re.Pattern[bytes]) -> bool:
        wheel = self._wheels.get(build.wheel)
        if (wheel and wheel.private) or has_private_mark(build.log_path):
            return True
        with contextlib.suppress(DamagedData):
            outcome = build.details()
            if outcome.has_private_inputs or (outcome.lock and _may_have_had_login(outcome.lock)):
                return True
            # A build that never got as far as a lock does not say where its sdist was from.
            if build.subject in names or (build.name in names and not outcome.lock):
                return True
            return files.contains(build.log_path, mention)
        return True


def _is_in_doubt(record: Record, names: set[str], mention: re.Pattern[bytes]) -> bool:
    if _may_have_had_login(record.lock):
        return True
    run = record.test_run
    if run is None:
        return False
    installed = f"testing with {' '.join(run.installed)}"
    return bool(mention.search(installed.encode()) or names & set(run.missing))


def _may_have_had_login(lock: Lock) -> bool:
    """Whether this lock, or a requirement's, has a source that a user's own recipe named."""
    nested = (wheel.lock for wheel in lock.all_wheels if wheel.lock)
    is_open = (one.needs_no_login for one in lock.sources)
    return not all(is_open) or any(map(_may_have_had_login, nested))
