"""`builder yank` and `builder unyank`"""

import argparse

from builder.cli import console
from builder.errors import UsageError
from builder.index.site import Site
from builder.jobs.open_store import open_store
from builder.store.search import find_wheels


def main(arguments: argparse.Namespace) -> int:
    settings = console.settings(arguments)
    store, verb = open_store(settings), arguments.command
    wheels = find_wheels(store, arguments.spec, console.named_targets(arguments, settings))
    versions = list(dict.fromkeys(wheel.version for wheel in wheels))
    if len(versions) > 1 and not set(arguments.spec) & set("<>="):
        raise UsageError(
            f"{arguments.spec} has several versions here: {', '.join(versions)}.",
            f"Name one with ==, or write '{arguments.spec}>=0' to {verb} them all.",
        )
    for wheel in wheels:
        store.wheels.set_yanked(wheel, arguments.reason if verb == "yank" else None, "user")
    Site(store, settings).refresh()
    for wheel in wheels:
        console.say(f"{verb}ed {wheel.filename} ({wheel.target})")
    return 0
