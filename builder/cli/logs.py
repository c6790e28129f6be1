"""`builder logs`"""

import argparse
import sys
import time

from builder.cli import console
from builder.errors import UsageError
from builder.jobs.open_store import open_for_reading
from builder.store.search import find_builds, find_running
from builder.text import printable


def main(arguments: argparse.Namespace) -> int:
    settings = console.settings(arguments)
    store, targets = open_for_reading(settings), console.named_targets(arguments, settings)
    running = find_running(store, arguments.spec, targets)
    if running:
        path = store.root / running.log
    elif arguments.spec:
        path = find_builds(store, arguments.spec, targets)[-1].log_path
    elif latest := store.builds.get(store.builds.last_id()):
        path = latest.log_path
    else:
        raise UsageError("Nothing has been built yet.", "Try: builder build flexgen==0.1.2")
    if not path.exists():
        raise UsageError("That log was removed to save space.", "`builder explain` has its result.")
    with path.open(encoding="utf-8", errors="replace") as file:
        while True:
            more = arguments.follow and running and store.queue.claimed(running.token)
            while text := file.read(1 << 20):
                sys.stdout.write(printable(text))
            if not more:
                return 0
            sys.stdout.flush()
            time.sleep(0.3)
