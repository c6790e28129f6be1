"""`builder verify`"""

import argparse
from pathlib import Path

from builder.cli import console
from builder.cli.progress import Progress
from builder.jobs.verify_wheels import verify_subject
from builder.pipeline.inputs import ServedInputs
from builder.pipeline.verify.verification import Verification


def main(arguments: argparse.Namespace) -> int:
    settings = console.settings(arguments)
    targets = console.named_targets(arguments, settings)
    kept = [
        ServedInputs(text.rstrip("/") + "/") if "://" in text else Path(text)
        for text in arguments.inputs
    ]
    with Progress(verbose="verbose" in arguments) as progress:
        found = verify_subject(settings, arguments.subject, targets, kept, progress.show)
    if arguments.json:
        console.dump([one.model_dump(mode="json") for one in found])
    else:
        for one in found:
            _show(one)
    return int(not all(one.verified for one in found))


def _show(result: Verification) -> None:
    word = "verified" if result.verified else "NOT verified"
    if not result.checked:
        word += ", as it could not be checked"
    console.say(f"{result.filename} ({result.target}): {word}")
    lines = [*result.missing_inputs] or [result.detail, *map(str, result.differences[10:])]
    if not result.verified:
        lines.append(f"log: {result.log}")
    if result.missing_inputs:
        lines.append("Give --inputs the inputs/ folder of the index that published the record.")
    for line in lines:
        console.say(f"  {line}")
