"""`builder worker`"""

import argparse
import os
import re
import socket

from builder.cli import console
from builder.errors import UsageError
from builder.farm.worker import open_worker


def main(arguments: argparse.Namespace) -> int:
    settings = console.settings(arguments)
    if not re.match(r"https?://[^/\s]", arguments.coordinator):
        raise UsageError("--coordinator is not an address.", "Write it like http://host:8000.")
    name = arguments.name or f"{socket.gethostname()}:{os.getpid()}"
    name = re.sub(r"[^A-Za-z0-9._@:-]", "-", name).strip("._@:-")[:100] or "worker"
    # Unless told otherwise, a worker helps with every target.
    targets = console.named_targets(arguments, settings) or settings.target_names
    with open_worker(settings, arguments.coordinator, name, targets) as worker:
        worker.run()
    return 0
