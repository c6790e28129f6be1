import argparse
from collections import Counter

from builder import files
from builder.cli import console, results
from builder.cli.run import watching_settings
from builder.schedule import service
from builder.schedule.coordinator import Coordinator
from builder.schedule.watcher import Watcher
from builder.store import reports

SHOWN = 10


def main(arguments: argparse.Namespace) -> int:
    settings, stop = watching_settings(arguments), console.stop_on_signal()
    with (
        Coordinator.open(settings) as coordinator,
        files.locked(settings.data_dir / "run" / "sweep", wait=False) as alone,
    ):
        # If another sweep is under way, it does this one's work too.
        report = (
            service.sweep(coordinator, Watcher(coordinator), stop) if alone else service.Sweep()
        )
    rows = [reports.result(coordinator.store, build) for build in report.builds]
    notes = [*report.yanks, *(f"{one.filename}: {one.detail}" for one in report.differences)]
    notes += report.problems
    if report.left:
        notes.append(f"Out of time; {report.left} jobs wait for the next sweep.")
    if arguments.json:
        console.dump(rows)
    elif rows:
        counts = Counter(row["status"] for row in rows)
        console.say(", ".join(f"{count} {status}" for status, count in counts.items()))
        shown = sorted(
            (row for row in rows if row["status"] != "skipped"), key=lambda row: not row["cause"]
        )
        for row in shown[:SHOWN]:
            console.say(f"  {results.headline(row)}{': ' + row['detail'] if row['detail'] else ''}")
        if shown[SHOWN:]:
            console.say(f"  and {len(shown) - SHOWN} more; see `builder status`")
    for note in notes[:SHOWN]:
        (console.tell if arguments.json else console.say)(note)
    return 1 if report.new_failures or report.differences else 3 if report.newly_unusable else 0
