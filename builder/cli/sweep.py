"""`builder sweep`"""

import argparse
from collections import Counter
from collections.abc import Sequence

from builder.cli import console, results
from builder.cli.unattended import open_executor, watching_settings
from builder.jobs.services import open_services
from builder.model import Result, Status
from builder.schedule.sweep import SweepReport, only_sweep, sweep
from builder.store import reports

SHOWN = 10


def main(arguments: argparse.Namespace) -> int:
    settings, stop = watching_settings(arguments), console.stop_on_signal()
    report = SweepReport()
    with open_services(settings) as services, only_sweep(settings) as alone:
        if alone:
            with open_executor(services, serve=False) as executor:
                report = sweep(services, executor, stop)
    found = [reports.result(services.store, build) for build in report.builds]
    notes = [*report.yanks, *(f"{one.filename}: {one.detail}" for one in report.differences)]
    notes += [f"{one.filename} could not be checked. {one.detail}" for one in report.unchecked]
    notes += report.problems
    if report.left:
        notes.append(f"Out of time; {report.left} jobs wait for the next sweep.")
    if arguments.json:
        results.dump(found)
    elif found:
        _summarise(found)
    for note in notes[:SHOWN]:
        (console.tell if arguments.json else console.say)(note)
    if report.new_failures or report.differences:
        return 1
    return 3 if report.unusable else 0


def _summarise(found: Sequence[Result]) -> None:
    counts = Counter(result.status for result in found)
    console.say(", ".join(f"{count} {status}" for status, count in counts.items()))
    attempted = (result for result in found if result.status != Status.SKIPPED)
    failures_first = sorted(attempted, key=lambda result: not result.cause)
    for result in failures_first[:SHOWN]:
        console.say(f"  {results.headline(result)}{': ' + result.detail if result.detail else ''}")
    if rest := failures_first[SHOWN:]:
        console.say(f"  and {len(rest)} more; see `builder status`")
