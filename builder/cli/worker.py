import argparse
import os
import re
import socket

from builder.cli import console
from builder.errors import UsageError
from builder.pipeline.workshop import Workshop
from builder.schedule.link import Link
from builder.schedule.worker import Worker


def main(arguments: argparse.Namespace) -> int:
    settings = console.settings(arguments)
    if not (settings.broker_url and settings.token):
        raise UsageError(
            "A worker needs BUILDER_BROKER_URL and BUILDER_TOKEN.",
            "Set both as on the coordinator.",
        )
    if not re.match(r"https?://[^/\s]", arguments.coordinator):
        raise UsageError("--coordinator is not an address.", "Write it like http://host:8000.")
    name = arguments.name or f"{socket.gethostname()}:{os.getpid()}"
    name = re.sub(r"[^A-Za-z0-9._@:-]", "-", name).strip("._@:-")[:100] or "worker"
    # Unless told otherwise, a worker helps with every shipped target.
    chosen = console.named_targets(arguments, settings) or settings.target_names
    with Workshop(settings) as workshop:
        link = Link(workshop.cache, arguments.coordinator, settings.token, name)
        Worker(workshop, link, chosen).run()
    return 0
