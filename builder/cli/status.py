"""`builder status`"""

import argparse
from collections.abc import Iterable

from builder.cli import console
from builder.jobs.open_store import open_for_reading
from builder.store import reports


def main(arguments: argparse.Namespace) -> int:
    store = open_for_reading(console.settings(arguments))
    overview, index = reports.overview(store), store.root / "index"
    failures, missing = reports.failures(store), reports.missing_things(store)
    incomplete = store.wheels.incomplete_ones()
    if arguments.json:
        more = {
            "incomplete": [str(wheel.path) for wheel in incomplete],
            "failures": [one.model_dump(mode="json") for one in failures],
            "blockers": [one.model_dump(mode="json") for one in missing],
            "index": str(index),
        }
        console.dump(overview.model_dump(mode="json") | more)
        return 0

    public = sum(store.wheels.count_by_target(public=True).values())
    private = f", {overview.wheels - public} private" if overview.wheels > public else ""
    console.say(f"Wheels:  {public} in {index}{private}")
    console.say(f"Tested:  {_counts(overview.tested.items())}")
    console.say(f"Results: {_counts(overview.results.items())}")
    console.say(f"Queued:  {_counts(overview.queue.items())}")
    if overview.paused:
        console.say(f"Paused:  {overview.paused}")
    sections: dict[str, list[tuple[object, ...]]] = {
        "Queue": [
            (f"{job.name} {job.version}", job.target, job.state, job.worker)
            for job in overview.jobs[:10]
        ],
        "Workers": [
            (worker.name, ",".join(worker.targets), ", ".join(worker.jobs) or "idle")
            for worker in overview.workers
        ],
        "Recent builds": [
            (
                f"{build.name} {build.version}",
                build.target,
                build.status,
                f"tested: {build.tested}" if build.tested else build.cause,
                "incomplete" if build.incomplete else None,
                "private" if build.private else None,
            )
            for build in overview.recent[:10]
        ],
        "Incomplete wheels; `builder explain` says what each lacks": [
            (wheel.filename, wheel.target) for wheel in incomplete
        ],
        "Downloads": [(one.count, one.name, one.target) for one in overview.boards.downloads],
        "Asked for, with no wheel": [
            (one.count, one.name, one.target) for one in overview.boards.lacking
        ],
        "Requests by system": [
            (one.count, one.name, one.target or "fits no target") for one in overview.boards.systems
        ],
        "Failures by cause": [
            (group.count, f"{group.status}/{group.cause}", ", ".join(group.releases[:3]))
            for group in failures
        ],
        "Missing things that block most builds": [
            (thing.count, thing.subject, thing.cause) for thing in missing
        ],
    }
    for title, rows in sections.items():
        if rows:
            console.say(f"\n{title}")
            console.table(rows, "  ")
    return 0


def _counts(pairs: Iterable[tuple[str, int]]) -> str:
    return ", ".join(f"{count} {key}" for key, count in pairs if count) or "none"
