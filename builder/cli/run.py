"""`builder run`"""

import argparse

from builder.cli import console
from builder.cli.unattended import open_executor, watching_settings
from builder.jobs.services import open_services
from builder.schedule import daemon


def main(arguments: argparse.Namespace) -> int:
    settings, stop = watching_settings(arguments), console.stop_on_signal()
    with (
        open_services(settings) as services,
        open_executor(services, serve=settings.serve.port is not None) as executor,
    ):
        daemon.run(services, executor, stop)
    return 0
