"""`builder private`"""

import argparse

from builder.cli import console
from builder.errors import UsageError
from builder.jobs.open_store import open_for_reading
from builder.resolve.releases import parse_spec


def main(arguments: argparse.Namespace) -> int:
    store = open_for_reading(console.settings(arguments))
    names = [parse_spec(text).name for text in arguments.forget]
    for name in names:
        if not store.projects.is_private(name):
            raise UsageError(f"{name} is not marked private.", "`builder private` lists the marks.")
    for name in names:
        store.projects.forget_private(name)
        console.say(f"{name} is no longer marked private.")
    if not names:
        console.say("\n".join(store.projects.private_names()) or "No name is marked private.")
    return 0
