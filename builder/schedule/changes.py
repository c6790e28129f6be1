"""Finds out which of an index's projects have changed, for globs and for `*`."""

import logging
import re
import time

from builder.config import Settings
from builder.keys import key_of
from builder.schedule.watchlist import Watchlist
from builder.store import Store
from builder.upstream import Http, PackageIndex, listing

log = logging.getLogger("builder")


class IndexChanges:
    """Each changed project becomes pending, until its own page shows the change."""

    def __init__(self, settings: Settings, http: Http, index: PackageIndex, store: Store) -> None:
        self._settings, self._http, self._index, self._store = settings, http, index, store
        # Serials of one index mean nothing on another.
        if store.state.get("upstream", index.url) != index.url:
            store.watch.forget_serials()
        store.state.set("upstream", index.url)

    def from_list(self, watchlist: Watchlist) -> list[str]:
        """Compare the list of projects with the last one. Returns matches that have no serial."""
        if not watchlist.is_open_ended:
            return []
        state, watch = self._store.state, self._store.watch
        if watchlist.everything and state.get("everything.since") is None:
            state.set("everything.since", time.time())
        # A change of globs or targets needs the whole list once more.
        rules = key_of(watchlist.globs, self._settings.targets, self._settings.watch.backfill)
        new_rules = state.get("root.rules") != rules
        etag, snapshot = None if new_rules else state.get("root.etag"), state.get("root.snapshot")
        found = listing.read_root(self._http, self._index.url, etag, snapshot, watchlist.pattern)
        if found:
            if found.snapshot and not found.has_serials and watchlist.everything and new_rules:
                log.warning(
                    "upstream's list has no serials, so `*` sees only its feed and new names"
                )
            with self._store.transaction():
                for name, serial, is_new in found.changed:
                    if watchlist.covers(name):
                        watch.expect(name, serial, None, is_new)
                if new_rules:
                    for name in found.matching:
                        watch.expect(name, None, None, False)
                state.set_json("root.unnumbered", [] if found.has_serials else found.matching)
                state.set("root.snapshot", found.snapshot)
                state.set("root.etag", found.etag)
                state.set("root.rules", rules)
        return list(state.get_json("root.unnumbered", []))

    def from_feed(self, watchlist: Watchlist) -> None:
        """Read the feed of new releases, which is prompt where the list is half an hour late."""
        if not watchlist.is_open_ended:
            return
        items = listing.read_feed(self._http, self._index.url)
        if items is None:
            return
        seen = set(map(tuple, self._store.state.get_json("root.feed", items)))
        with self._store.transaction():
            for name, version in set(items) - seen:
                if watchlist.covers(name):
                    self._store.watch.expect(name, None, version, False)
            self._store.state.set_json("root.feed", items)

    def private_names(self) -> list[str]:
        """List the private index. Each name is marked private only once its page has files."""
        url, every = self._index.private_url, re.compile("")
        found = url and listing.read_root(self._http, url, None, None, every, same_origin=True)
        return list(found.matching) if found else []
