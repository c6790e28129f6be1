import argparse
import logging

from builder.cli import console
from builder.index import server
from builder.schedule.coordinator import Coordinator
from builder.schedule.service import DEFAULT_PORT


def main(arguments: argparse.Namespace) -> int:
    settings, stop = console.settings(arguments), console.stop_on_signal()
    port = DEFAULT_PORT if settings.serve.port is None else settings.serve.port
    with Coordinator.open(settings) as coordinator:
        coordinator.private.scan()
        coordinator.site.refresh_overview()
        app = server.application(coordinator.site, coordinator.workshop.upstream)
        with server.serving(app, settings.serve.host, port) as address:
            log = logging.getLogger("builder")
            log.info("serving %s (for pip: %s%s/simple/)", address, address, settings.targets[0])
            while not stop.wait(1):
                pass
    return 0
