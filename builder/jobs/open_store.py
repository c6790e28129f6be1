"""Opens a data directory's store, for any command."""

import logging

from builder.config import Settings
from builder.index import exposure
from builder.store import Store
from builder.store.store import can_write

SHOWN = 20

log = logging.getLogger("builder")


def open_store(settings: Settings) -> Store:
    """Open the store. If an earlier builder left private things in `index/`, take them out."""
    store = Store(settings.data_dir)
    if not store.state.get(exposure.DONE) and (lines := exposure.withdraw_private(store, settings)):
        log.warning(
            "warning: %s offered these private files to every reader, and no longer does:\n%s\n"
            "Change any secret in them, and update each copy of that folder. %s lists them all.",
            store.root / "index",
            "\n".join(f"  {line}" for line in lines[:SHOWN]),
            store.root / exposure.REPORT,
        )
    return store


def open_for_reading(settings: Settings) -> Store:
    """Open the store for a command that can do without writing to it."""
    if not can_write(settings.data_dir):
        return Store(settings.data_dir, read_only=True)
    return open_store(settings)
