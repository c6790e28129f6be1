"""A data directory, as its parts."""

from pathlib import Path

from builder import files
from builder.store.builds import Builds
from builder.store.database import Database
from builder.store.inputs import KeptInputs
from builder.store.projects import Projects
from builder.store.queue import Queue
from builder.store.stale import StalePages
from builder.store.state import State
from builder.store.watch_state import WatchState
from builder.store.wheels import Wheels
from builder.store.workers import Workers


class Store:
    """Opens the database, and holds each part that works on it."""

    def __init__(self, root: Path) -> None:
        self.root = files.make_dirs(root)
        self.db = Database(root / "builder.db")
        self.transaction = self.db.transaction
        self.damage = self.db.damage
        self.state = State(self.db)
        self.stale = StalePages(self.db)
        self.queue = Queue(self.db)
        self.workers = Workers(self.db, self.queue)
        self.wheels = Wheels(root, self.db, self.stale)
        self.builds = Builds(root, self.db, self.stale)
        self.inputs = KeptInputs(root, self.db, self.stale)
        self.projects = Projects(self.db)
        self.watch = WatchState(self.db)
