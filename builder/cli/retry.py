"""`builder retry`"""

import argparse

from builder.cli import console, results
from builder.cli.progress import Progress
from builder.errors import UsageError
from builder.jobs.services import open_services
from builder.store.queue import REQUESTED


def main(arguments: argparse.Namespace) -> int:
    settings = console.settings(arguments)
    if not (arguments.specs or arguments.cause):
        raise UsageError(
            "Say what to retry.", "Give a SPEC or --cause; `builder status` lists both."
        )
    targets = console.named_targets(arguments, settings) or settings.target_names
    causes = [cause.lower().rpartition("/")[2] for cause in arguments.cause]
    with (
        Progress(verbose="verbose" in arguments) as progress,
        open_services(settings, progress) as services,
    ):
        builds = services.retries.select(arguments.specs, causes, targets)
        request = services.new_request(force=True)
        if arguments.queue:
            services.retries.requeue(builds, REQUESTED)
        else:
            services.private_folder.scan()
            jobs = (build.details().job.afresh() for build in builds)
            request.build([job.replace(skip_upstream_wheel=False) for job in jobs])
    found = list(request.results.values())
    if not builds or arguments.queue:
        console.tell(f"Queued {len(builds)}." if builds else "No failed build matches.")
    if arguments.json:
        results.dump(found)
    else:
        for result in found:
            results.show(result, services.store)
    return results.exit_status(found)
