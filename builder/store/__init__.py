"""All SQL, and the files that a data directory keeps."""

from builder.store.builds import Build
from builder.store.built_so_far import BuiltSoFar
from builder.store.queue import QueuedJob
from builder.store.stale import Page
from builder.store.store import Store
from builder.store.wheels import Wheel
