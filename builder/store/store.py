"""A data directory, as its parts."""

import os
from pathlib import Path

from builder import files
from builder.errors import DamagedData
from builder.store.builds import Builds
from builder.store.database import DATABASE, Database
from builder.store.decisions import Decisions
from builder.store.demand import Demand
from builder.store.kept_inputs import KeptInputs
from builder.store.privacy import Privacy
from builder.store.projects import Projects
from builder.store.queue import Queue
from builder.store.records import COMPLETE, Records, has_records
from builder.store.stale import StalePages
from builder.store.state import State
from builder.store.tombstones import Tombstones
from builder.store.usage import Usage
from builder.store.watch_state import WatchState
from builder.store.wheels import Wheels
from builder.store.workers import Workers


def can_write(root: Path) -> bool:
    """False if there is a database, and this user cannot write to it or its disk is full."""
    if not (root / DATABASE).is_file():
        return True
    places = (path for path in (root, root / DATABASE, root / "run") if path.exists())
    return all(os.access(path, os.W_OK) for path in places) and not files.is_disk_full(root)


class Store:
    """Opens the database, and holds each part that works on it."""

    def __init__(self, root: Path, *, recovering: bool = False, read_only: bool = False) -> None:
        """Raises DamagedData if the database is lost, unless `recovering` from just that."""
        self.root = files.make_dirs(root)
        path = root / DATABASE
        if not (recovering or (path.is_file() and path.stat().st_size)) and has_records(root):
            raise DamagedData(path, "is missing or empty, but there are wheels beside it")
        self.db = Database(path, read_only=read_only)
        self.transaction, self.read_only = self.db.transaction, read_only
        self.state = State(self.db)
        self.stale = StalePages(self.db)
        self.decisions = Decisions(root, self.db)
        self.queue = Queue(self.db)
        self.workers = Workers(self.db, self.queue)
        self.wheels = Wheels(root, self.db, self.stale, self.decisions)
        self.records = Records(self.db, self.stale)
        self.builds = Builds(root, self.db, self.stale)
        self.inputs = KeptInputs(root, self.db, self.stale)
        self.projects = Projects(self.db, self.stale, self.decisions)
        self.tombstones = Tombstones(self.db, self.decisions)
        self.watch = WatchState(self.db)
        self.usage = Usage(self.db)
        self.demand = Demand(self.db)
        self.privacy = Privacy(self.db, self.wheels, self.records, self.builds, self.inputs)
        if not (recovering or read_only or self.state.get(COMPLETE)):
            self._take_over()

    def _take_over(self) -> None:
        """Complete a database that is new, or that has just been migrated."""
        with self.transaction():
            wheels = self.wheels.all()
            if not wheels and has_records(self.root):
                raise DamagedData(self.db.path, "knows none of the wheels beside it")
            for wheel in wheels:
                self.records.take_copy(wheel)
            self.privacy.sort_unsorted()
            if self.state.get("index.private_inputs") == 0:  # where the database once kept it
                self.inputs.offer_only_debs(True)
                self.state.set("index.private_inputs", None)
            for name in self.decisions.names():
                self.decisions.save(name)
            self.state.set(COMPLETE, True)
