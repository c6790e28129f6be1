import argparse
import sys
import time

from builder.cli import console, results
from builder.errors import UsageError
from builder.resolve.releases import parse_spec
from builder.store.results import Store
from builder.text import printable


def main(arguments: argparse.Namespace) -> int:
    settings = console.settings(arguments)
    store, targets = Store(settings.data_dir), console.named_targets(arguments, settings)
    spec = parse_spec(arguments.spec) if arguments.spec else None
    running = [
        claim
        for claim, _ in store.queue.running()
        if (store.root / claim.log).exists() and (targets is None or claim.job.target in targets)
        if not spec
        or (claim.job.name == spec.name and spec.specifier.contains(claim.job.version, True))
    ]
    if running:
        path = store.root / running[-1].log
    elif spec:
        path = results.stored_builds(store, arguments.spec, targets)[-1].log_path
    elif latest := store.builds_where("1 ORDER BY id DESC LIMIT 1"):
        path = latest[0].log_path
    else:
        raise UsageError("Nothing has been built yet.", "Try: builder build flexgen==0.1.2")
    if not path.exists():
        raise UsageError("That log was removed to save space.", "`builder explain` has its result.")
    with path.open(encoding="utf-8", errors="replace") as file:
        while True:
            more = arguments.follow and running and store.queue.claimed(running[-1].token)
            while text := file.read(1 << 20):
                sys.stdout.write(printable(text))
            if not more:
                return 0
            sys.stdout.flush()
            time.sleep(0.3)
