"""`builder remove`"""

import argparse
import sys
from collections.abc import Sequence

from builder.cli import console
from builder.errors import UsageError
from builder.jobs.removal import remove_everywhere
from builder.jobs.services import open_services
from builder.store.search import find_wheels
from builder.store.wheels import Wheel


def main(arguments: argparse.Namespace) -> int:
    settings = console.settings(arguments)
    targets = console.named_targets(arguments, settings)
    with open_services(settings) as services:
        wheels = find_wheels(services.store, arguments.spec, targets)
        if not (arguments.yes or _confirmed(wheels)):
            console.tell("Nothing was removed.")
            return 1
        removed = remove_everywhere(services, wheels)
    for wheel in wheels:
        console.say(f"removed {wheel.filename} ({wheel.target})")
    console.say(f"Logs deleted: {removed.logs}. Kept inputs deleted: {removed.inputs}.")
    for wheel in removed.dependants:
        console.say(
            f"warning: {wheel.filename} ({wheel.target}) was built with it, so a copy stays "
            "under inputs/. Remove that wheel too if it may be affected."
        )
    return 0


def _confirmed(wheels: Sequence[Wheel]) -> bool:
    console.tell("This deletes for good, with the logs and the inputs that nothing else needs:")
    for wheel in wheels:
        console.tell(f"  {wheel.filename} ({wheel.target})")
    print("Remove? [y/N] ", end="", file=sys.stderr, flush=True)
    answer = sys.stdin.readline() if sys.stdin else ""
    if not answer:
        console.tell("")
        raise UsageError("Nobody answered, so nothing was removed.", "Give --yes in a script.")
    return answer.strip().lower() in ("y", "yes")
