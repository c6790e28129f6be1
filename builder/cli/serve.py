"""`builder serve`"""

import argparse
import logging

from builder.cli import console
from builder.cli.unattended import serving_index
from builder.jobs.services import open_services

log = logging.getLogger("builder")


def main(arguments: argparse.Namespace) -> int:
    settings, stop = console.settings(arguments), console.stop_on_signal()
    with open_services(settings) as services:
        services.private_folder.scan()
        with serving_index(services) as address:
            log.info("serving %s (for pip: %s%s/simple/)", address, address, settings.targets[0])
            while not stop.wait(1):
                pass
    return 0
