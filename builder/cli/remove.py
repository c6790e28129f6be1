"""`builder remove`"""

import argparse
import sys

from builder.cli import console
from builder.errors import UsageError
from builder.jobs.removal import find_unwanted, remove_everywhere
from builder.jobs.services import open_services
from builder.store import Build, Wheel
from builder.store.deletion import Unwanted


def main(arguments: argparse.Namespace) -> int:
    settings = console.settings(arguments)
    targets = console.named_targets(arguments, settings)
    with open_services(settings) as services:
        unwanted = find_unwanted(
            services.store,
            arguments.spec,
            targets,
            settings.limits.disk,
            only_private=arguments.private,
        )
        if not (arguments.yes or _confirmed(unwanted)):
            console.tell("Nothing was removed.")
            return 1
        removed = remove_everywhere(unwanted, services.store, services.site, services.cache)
    for line in _described(unwanted):
        console.say(f"removed {line}")
    console.say(f"Logs deleted: {removed.logs}. Kept inputs deleted: {removed.inputs}.")
    for wheel in removed.dependants:
        console.say(
            f"warning: {wheel.filename} ({wheel.target}) was built with it, so a copy stays "
            "under inputs/. Remove that wheel too if it may be affected."
        )
    return 0


def _where(thing: Wheel | Build) -> str:
    return f"({thing.target}, private)" if thing.private else f"({thing.target})"


def _described(unwanted: Unwanted) -> list[str]:
    lines = [f"{wheel.filename} {_where(wheel)}" for wheel in unwanted.wheels]
    lines += [
        f"the builds of {b.name} {b.version} {_where(b)} with no wheel" for b in unwanted.builds
    ]
    lines += [f"the kept sdist {digest[:12]}" for digest in unwanted.sdists]
    return list(dict.fromkeys([*lines, *map(str, unwanted.logs)]))


def _confirmed(unwanted: Unwanted) -> bool:
    console.tell("This deletes for good, with the logs and the inputs that nothing else needs:")
    for line in _described(unwanted):
        console.tell(f"  {line}")
    print("Remove? [y/N] ", end="", file=sys.stderr, flush=True)
    answer = sys.stdin.readline() if sys.stdin else ""
    if not answer:
        console.tell("")
        raise UsageError("Nobody answered, so nothing was removed.", "Give --yes in a script.")
    return answer.strip().lower() in ("y", "yes")
