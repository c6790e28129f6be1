"""Counts what installers ask for in memory, so that no request waits for the database."""

import contextlib
import logging
import threading
from collections import Counter
from collections.abc import Callable, Iterator

from builder.errors import BuilderError
from builder.store import Store
from builder.store.usage import MAX_A_DAY, Event
from builder.threads import thread_pool

SAVE_SECONDS = 2


class UsageCounter:
    def __init__(self, store: Store) -> None:
        self._store, self._guard = store, threading.Lock()
        self._events, self._asked = Counter[Event](), set[tuple[str, str]]()

    def count(self, event: Event) -> None:
        with self._guard:
            if event in self._events or len(self._events) < MAX_A_DAY:
                self._events[event] += 1

    def still_wanted(self, name: str, target: str) -> None:
        with self._guard:
            if len(self._asked) < MAX_A_DAY:
                self._asked.add((name, target))

    def save(self) -> bool:
        """Store what has been counted. Returns whether there was anything."""
        with self._guard:
            events, self._events = self._events, Counter()
            asked, self._asked = self._asked, set()
        if self._store.read_only or not events:
            return False
        with self._store.transaction():
            self._store.usage.add(events)
            self._store.demand.renew(asked)
        return True

    @contextlib.contextmanager
    def saving(self, show: Callable[[], bool]) -> Iterator[None]:
        """Save every few seconds and at the end. `show` follows, until it returns True."""
        ended = threading.Event()

        def follow() -> None:
            is_last, is_shown = False, True
            while not is_last:
                is_last = ended.wait(SAVE_SECONDS)
                try:
                    if self.save() or not is_shown:
                        is_shown = show()
                except (BuilderError, OSError) as error:
                    logging.getLogger("builder").warning("Cannot save the counts of use. %s", error)

        with thread_pool(1) as pool:
            pool.submit(follow)
            try:
                yield
            finally:
                ended.set()
