"""`builder check`"""

import argparse
import dataclasses

from builder.cli import console
from builder.index.check import check
from builder.jobs.services import open_services


def main(arguments: argparse.Namespace) -> int:
    with open_services(console.settings(arguments)) as services:
        problems = check(services.store, services.site, repair=arguments.repair)
    left = [one for one in problems if not (arguments.repair and one.repairable)]
    if arguments.json:
        console.dump([dataclasses.asdict(one) | {"repaired": one not in left} for one in problems])
        return int(bool(left))
    for problem in problems[:200]:
        console.say(f"{problem.path} {problem.what}{'' if problem in left else ' (repaired)'}")
    if not left:
        console.say("The database, the files and the index agree.")
    elif any(problem.repairable for problem in left):
        console.say(f"{len(left)} problems. `builder check --repair` rewrites the index.")
    return int(bool(left))
