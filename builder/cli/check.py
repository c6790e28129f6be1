"""`builder check`"""

import argparse
import dataclasses

from builder.cli import console
from builder.cli.progress import Progress
from builder.jobs.integrity import check_data

SHOWN = 200


def main(arguments: argparse.Namespace) -> int:
    with Progress(verbose="verbose" in arguments) as progress:
        problems = check_data(console.settings(arguments), progress.show, repair=arguments.repair)
    left = [problem for problem in problems if not problem.repaired]
    if arguments.json:
        console.dump([dataclasses.asdict(problem) for problem in problems])
        return int(bool(left))
    for problem in sorted(problems, key=lambda problem: problem.repaired)[:SHOWN]:
        console.say(f"{problem.path} {problem.what}{' (repaired)' if problem.repaired else ''}")
    if not left:
        console.say("The database, the files and the index agree.")
    elif not arguments.repair:
        console.say("`builder check --repair` restores all that can be restored.")
    return int(bool(left))
