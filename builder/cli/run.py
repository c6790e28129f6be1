import argparse

from builder.cli import console
from builder.config import Settings
from builder.schedule import service
from builder.schedule.coordinator import Coordinator
from builder.schedule.watcher import Watcher
from builder.schedule.watchlist import Watchlist


def watching_settings(arguments: argparse.Namespace) -> Settings:
    settings = console.settings(arguments)
    private = bool(settings.private.folder or settings.private.index_url)
    # With workers, a coordinator has a use even if it only hands out requested builds.
    Watchlist(settings.watch).require_something(has_private=private or bool(settings.broker_url))
    return settings


def main(arguments: argparse.Namespace) -> int:
    settings, stop = watching_settings(arguments), console.stop_on_signal()
    with Coordinator.open(settings) as coordinator:
        service.run(coordinator, Watcher(coordinator), stop)
    return 0
