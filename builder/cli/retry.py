import argparse

from builder.cli import console, results
from builder.cli.progress import Progress
from builder.errors import UsageError
from builder.schedule import retries
from builder.schedule.coordinator import Coordinator
from builder.schedule.request import Request
from builder.store.queue import REQUESTED

UNBUILT = ("failed", "unsupported", "error")


def main(arguments: argparse.Namespace) -> int:
    settings = console.settings(arguments)
    if not (arguments.specs or arguments.cause):
        raise UsageError(
            "Say what to retry.", "Give a SPEC or --cause; `builder status` lists both."
        )
    targets = console.named_targets(arguments, settings)
    with (
        Progress(verbose="verbose" in arguments) as progress,
        Coordinator.open(settings, progress) as coordinator,
    ):
        store = coordinator.store
        found = [b for spec in arguments.specs for b in results.stored_builds(store, spec, targets)]
        causes = [cause.lower().rpartition("/")[2] for cause in arguments.cause]
        for cause in () if arguments.specs else causes:
            found += store.builds_where("latest AND cause = ? ORDER BY id", cause)
        builds = [
            build
            for build in found
            if build.status in UNBUILT and build.cause in (causes or [build.cause])
            if build.target in (targets or settings.target_names)
        ]
        request = Request(coordinator, force=True)
        if arguments.queue:
            retries.requeue(store, builds, REQUESTED)
        else:
            coordinator.private.scan()
            plain = {"skip_upstream_wheel": False, "recipe": None, "limits": None}
            request.build([build.details().job.replace(**plain) for build in builds])
    rows = list(request.results.values())
    if not builds or arguments.queue:
        console.tell(f"Queued {len(builds)}." if builds else "No failed build matches.")
    if arguments.json:
        console.dump(rows)
    for row in () if arguments.json else rows:
        results.show(row, coordinator.site.root)
    return results.exit_status(rows)
