"""`builder run`"""

import argparse

from builder.cli import console
from builder.cli.unattended import open_executor, watching_settings
from builder.jobs.services import open_services
from builder.schedule import daemon


def main(arguments: argparse.Namespace) -> int:
    settings, stop = watching_settings(arguments), console.stop_on_signal()
    serve, on_demand = settings.serve.port is not None, settings.on_demand.enabled
    with (
        open_services(settings) as services,
        open_executor(services, serve=serve, on_demand=on_demand) as executor,
    ):
        daemon.run(services, executor, stop)
    return 0
